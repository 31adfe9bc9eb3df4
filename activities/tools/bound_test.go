package tools

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/activities/hints"
)

func joined(count int, item func(i int) string) string {
	items := make([]string, count)
	for i := range items {
		items[i] = item(i)
	}
	return strings.Join(items, ",")
}

func copies(count int, item string) string { return joined(count, func(int) string { return item }) }

// recursiveSchemas each describe {"op":"not","of":…} around {"op":"eq","field":"a"}.
func recursiveSchemas() map[string]string {
	const leaf = `{"required":["field"],"properties":{"op":{"const":"eq"},"field":{"type":"string"}}}`
	branch := func(op, ref string) string {
		return `{"required":["of"],"properties":{"op":{"const":"` + op + `"},"of":` + ref + `}}`
	}
	branches := func(ref string) string {
		return `[` + branch("and", ref) + `,` + branch("or", ref) + `,` + branch("not", ref) + `,` + leaf + `]`
	}
	const self, dynamic = `{"$ref":"#"}`, `{"$dynamicRef":"#node"}`
	const part = `{"properties":{"of":` + self + `,"field":{"type":"string"}}}`
	const union = `{"oneOf":[{"$ref":"#/$defs/And"},{"$ref":"#/$defs/Not"},{"$ref":"#/$defs/Eq"}]}`
	return map[string]string{
		"oneOf":       `{"oneOf":` + branches(self) + `}`,
		"anyOf":       `{"$schema":"http://json-schema.org/draft-07/schema#","anyOf":` + branches(self) + `}`,
		"pydantic":    `{"$defs":{"And":` + branch("and", union) + `,"Not":` + branch("not", union) + `,"Eq":` + leaf + `},` + union[1:],
		"allOf":       `{"allOf":[` + copies(3, part) + `]}`,
		"in a union":  `{"anyOf":[{"$ref":"#/$defs/a"}],"$defs":{"a":{"allOf":[` + strings.ReplaceAll(copies(3, part), `"#"`, `"#/$defs/a"`) + `]}}}`,
		"if":          `{"if":` + part + `,"then":` + part + `,"else":` + part + `}`,
		"unevaluated": `{"unevaluatedProperties":false,"oneOf":` + branches(`{"$ref":"#","unevaluatedProperties":false}`) + `}`,
		"dynamic":     `{"$dynamicAnchor":"node","oneOf":` + branches(dynamic) + `}`,
		"overridden": `{"$ref":"base","$defs":{"mine":{"$dynamicAnchor":"node","$ref":"base","properties":{"field":{"type":"string"}}},
			"base":{"$id":"base","$dynamicAnchor":"node","oneOf":` + strings.ReplaceAll(branches(dynamic), `"type":"string"`, ``) + `}}}`,
		"recursive": `{"$schema":"https://json-schema.org/draft/2019-09/schema","$recursiveAnchor":true,"oneOf":` + branches(`{"$recursiveRef":"#"}`) + `}`,
	}
}

func nested(depth int, field string) []byte {
	return []byte(strings.Repeat(`{"op":"not","of":`, depth) + `{"op":"eq","field":` + field + `}` + strings.Repeat("}", depth))
}

func TestARecursiveSchemaCostsTheSameAtEachLevel(t *testing.T) {
	const depth, stepsPerLevel = 99, 200
	for name, text := range recursiveSchemas() {
		t.Run(name, func(t *testing.T) {
			schema := MustSchema(text)
			steps := func() int {
				v := <-schema.compiled.idle
				schema.compiled.idle <- v
				return v.allowance.steps
			}
			start := time.Now()
			assert.Nil(t, schema.Check(nested(depth, `"a"`)))
			assert.Less(t, steps(), depth*stepsPerLevel)
			t.Log(steps(), "steps in", time.Since(start))
			assert.Equal(t, new(hints.New(hints.InvalidValue, "field", "", "Invalid value for 'field': got number, want string. Correct it and send the step again.")),
				schema.Check(nested(depth, `1`)))
			assert.Less(t, steps(), depth*stepsPerLevel)
		})
	}
}

func TestBoundsChangeNoVerdict(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	// fill puts a new part in place of each @.
	fill := func(form string, part func() string) string {
		for strings.Contains(form, "@") {
			form = strings.Replace(form, "@", part(), 1)
		}
		return form
	}
	var schemaOf func(depth int, ref string) string
	schemaOf = func(depth int, ref string) string {
		if depth == 0 {
			return pick(ref, ref, ref, `true`, `{"type":"object"}`, `{"const":1}`, `{"uniqueItems":true}`, `{"required":["a"]}`)
		}
		form := pick(`{"oneOf":[@,@]}`, `{"anyOf":[@,@]}`, `{"allOf":[@,@]}`, `{"not":@}`, `{"if":@,"then":@,"else":@}`, `{"properties":{"a":~,"b":~}}`,
			`{"items":~}`, `{"prefixItems":[~],"items":~}`, `{"contains":~}`, `{"anyOf":[@,@],"unevaluatedProperties":false}`, `{"allOf":[@],"unevaluatedItems":~}`)
		form = fill(form, func() string { return schemaOf(depth-1, ref) })
		// Only a part of the value may refer back, or the schema would have no meaning.
		return fill(strings.ReplaceAll(form, "~", "@"), func() string { return schemaOf(depth-1, pick(`{"$ref":"x"}`, `{"$ref":"y"}`, `{"$dynamicRef":"z#n"}`)) })
	}
	var valueOf func(depth int) string
	valueOf = func(depth int) string {
		if depth == 0 {
			return pick(`1`, `1.0`, `-1`, `"1"`, `[]`, `{}`, `null`)
		}
		return fill(pick(`{"a":@}`, `{"a":@,"b":@}`, `[@]`, `[@,@]`), func() string { return valueOf(depth - 1) })
	}
	valid := 0
	for range 400 {
		text := fmt.Sprintf(`{"$id":"https://example.com/root","anyOf":[{"$ref":"x"},{"$ref":"y"}],"$defs":{
			"x":{"$id":"x","$dynamicAnchor":"n","allOf":[%s]},"y":{"$id":"y","$dynamicAnchor":"n","allOf":[%s]},"z":{"$id":"z","$dynamicAnchor":"n","allOf":[%s]}}}`,
			schemaOf(2, `{"$ref":"z"}`), schemaOf(2, `{"$ref":"z"}`), schemaOf(3, `true`))
		doc, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
		require.NoError(t, err)
		compiler := jsonschema.NewCompiler()
		require.NoError(t, compiler.AddResource("urn:plain", doc))
		plain, bounded := compiler.MustCompile("urn:plain"), MustSchema(text)
		for range 20 {
			args := valueOf(random.IntN(5))
			value, _ := jsonschema.UnmarshalJSON(strings.NewReader(args))
			want := plain.Validate(value) == nil
			require.Equal(t, want, bounded.Check([]byte(args)) == nil, "%s\n%s", text, args)
			if want {
				valid++
			}
		}
	}
	assert.InDelta(t, 4000, valid, 3500, "both verdicts are tried")
}

// doubling applies last 2^60 times.
func doubling(last, more string) string {
	return `{"$ref":"#/$defs/0",` + more + `"$defs":{` + joined(60, func(i int) string {
		return fmt.Sprintf(`"%d":{"allOf":[{"$ref":"#/$defs/%d"},{"$ref":"#/$defs/%[2]d"}]}`, i, i+1)
	}) + `,"60":` + last + `}}`
}

func TestSharedPartsAreCheckedOnce(t *testing.T) {
	schema := MustSchema(doubling(`{"type":"string"}`, ""))
	assert.Nil(t, schema.Check([]byte(`"a"`)))
	assert.Contains(t, schema.Check([]byte(`{}`)).Text, "got object, want string")
}

func TestUniqueItemsOfALongList(t *testing.T) {
	schema := MustSchema(`{"uniqueItems":true}`)
	signs := joined(1<<13, func(i int) string {
		return "[" + joined(13, func(bit int) string { return fmt.Sprint(i>>bit&1*2 - 1) }) + "]"
	})
	assert.Nil(t, schema.Check([]byte("["+signs+`,[[1],2],[[1,2]],"1",1]`)))
	assert.Contains(t, schema.Check([]byte(`[{"a":10,"b":0},2,{"b":-0,"a":1.0e1}]`)).Text, "items at 0 and 2 are equal")
}

func TestAnEndlessCheckIsGivenUp(t *testing.T) {
	numbers := joined(20_000, func(i int) string { return fmt.Sprint(i + 1) })
	fields := `{` + joined(10_000, func(i int) string { return fmt.Sprintf(`"%d":0`, i) }) + `}`
	for name, c := range map[string]struct{ schema, args, says string }{
		"doubling":      {doubling(`{"type":"object"}`, `"unevaluatedProperties":false,`), `{}`, "ran out of time"},
		"many branches": {`{"items":{"allOf":[` + copies(2000, `{"minimum":0}`) + `]}}`, `[` + copies(50_000, "1") + `]`, "ran out of time"},
		"long enum":     {`{"additionalProperties":{"enum":[` + numbers + `]}}`, fields, "ran out of time"},
		"large pattern": {withPattern(strings.Repeat(`[ab]{1000}`, 50) + "c"), `"` + strings.Repeat("a", 200_000) + `"`, "ran out of time"},
		"exponent":      {`{"multipleOf":3}`, `1e999999999`, "exponent"},
		"small":         {`{"uniqueItems":true}`, `[1e-99999999999999999999,1]`, "exponent"},
		"digits":        {`{"type":"integer"}`, strings.Repeat("9", 1<<20), "length"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			hint := MustSchema(c.schema).Check([]byte(c.args))
			require.NotNil(t, hint)
			assert.Equal(t, hints.Timeout, hint.Category)
			assert.Contains(t, hint.Text, c.says)
		})
	}
	assert.Nil(t, MustSchema(`{"type":"number"}`).Check([]byte(`1e999999999`)), "its value is not needed")
}

func TestASchemaThatIsSlowToCompileIsRefused(t *testing.T) {
	assert.NoError(t, CheckSchemaSize([]byte(`{"allOf":[`+copies(4999, "{}")+`]}`)))
	assert.ErrorContains(t, CheckSchemaSize([]byte(`{"allOf":[`+copies(5000, "true")+`]}`)), "the limit is 5000")
	assert.ErrorContains(t, CheckSchemaSize([]byte(strings.Repeat(`{"not":`, 100)+"{}"+strings.Repeat("}", 100))), "nested")
	assert.ErrorContains(t, CheckSchemaSize([]byte(`{"$defs":{"`+strings.Repeat("a", 100_000)+`":{"allOf":[`+copies(100, "{}")+`]}}}`)), "paths")
	_, err := NewSchema([]byte(`{"multipleOf":1e999999999}`))
	assert.ErrorContains(t, err, "exponent")
}
