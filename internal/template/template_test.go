package template

import (
	"encoding/json"
	"flag"
	"os"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/agenttx-go/agenttx/internal/jsonval"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line may choose another
	os.Exit(m.Run())
}

func resolver(values string) Resolver {
	all := jsonval.Parse(values)
	return Resolver{
		Roots:    []string{"steps", "args", "key"},
		Optional: []string{"args"},
		Lookup:   func(ref Ref) *jsonval.Value { return Select(all.Get(ref.Root), ref.Path) },
	}
}

const values = `{"key":"k-1","args":{"a":1},"steps":{"1":{
	"n":9007199254740993,"s":"a\"<b>","nil":null,"o":{"*":1.50},"again":"${steps.1.n}",
	"rows":[{"id":1,"tags":["x"]},{"id":"b","tags":[],"only":0}],"none":[]}}}`

func TestJSON(t *testing.T) {
	for _, test := range [][2]string{
		{`{"v":"${steps.1.n}"}`, `{"v":9007199254740993}`},
		{`["${steps.1.nil}","${steps.1.o}","${key}"]`, `[null,{"*":1.50},"k-1"]`},
		{`"${steps.1.n} ${steps.1.s} ${steps.1.o} ${steps.1.nil}"`, `"9007199254740993 a\"<b> {\"*\":1.50} null"`},
		{`"${steps.1.rows.1.id}${steps.1.rows.0.id}"`, `"b1"`},
		{`"\u0024\u007bkey}"`, `"k-1"`},

		{`"${+key} $${+key} ${+steps.1.n} ${++key}"`, `"k-1 ${+key} ${+steps.1.n} ${++key}"`},
		{`"$${steps.9.x}"`, `"${steps.9.x}"`},
		{`"${HOME} $${HOME} ${stepsx.1} ${} ${steps.1.n"`, `"${HOME} $${HOME} ${stepsx.1} ${} ${steps.1.n"`},
		{`["$$${steps.1.rows.0.id}","$$$${key}"]`, `["$1","$${key}"]`},
		{`"${steps.length} $${steps.cost} ${steps} ${steps.}"`, `"${steps.length} $${steps.cost} ${steps} ${steps.}"`},
		{`"${HOME:-${key}}"`, `"${HOME:-k-1}"`},
		{`{"${key}":1e2}`, `{"${key}":1e2}`},
		{`["${steps.1.again}","-${steps.1.again}"]`, `["${steps.1.n}","-${steps.1.n}"]`},

		{`"${steps.1.rows.*.id}"`, `[1,"b"]`},
		{`"${steps.1.rows.*.tags.*}"`, `[["x"],[]]`},
		{`"${steps.1.none.*.id}"`, `[]`},
		{`"${steps.1.o.*}"`, `1.50`},

		{`{"x":"${args.x}","a":"${args.a}","y":"${args.y}"}`, `{"a":1}`},
	} {
		got, err := resolver(values).JSON(jsonval.Parse(test[0]))
		require.NoError(t, err, test[0])
		require.Equal(t, test[1], string(got), test[0])
	}
}

func TestMissingReferenceSaysWhere(t *testing.T) {
	for _, test := range []struct{ doc, ref, at string }{
		{`{"a":{"ok":"${key}","b":[0,"x ${steps.2.id}"]}}`, "${steps.2.id}", "a.b.1"},
		{`{"a":"${steps.1.rows.*.only}"}`, "${steps.1.rows.*.only}", "a"},
		{`{"a":"${steps.1.n.0}"}`, "${steps.1.n.0}", "a"},
		// Only a whole field can be left out.
		{`{"a":["${args.x}"]}`, "${args.x}", "a.0"},
		{`{"a":"-${args.x}"}`, "${args.x}", "a"},
	} {
		_, err := resolver(values).JSON(jsonval.Parse(test.doc))
		var missing *MissingError
		require.ErrorAs(t, err, &missing, test.doc)
		require.Equal(t, test.ref, missing.Ref.String())
		require.Equal(t, test.at, strings.Join(missing.At, "."))
	}
}

func TestMaxBytes(t *testing.T) {
	r := resolver(values)
	r.MaxBytes = len(`["k-1","k-1"]`)
	_, err := r.JSON(jsonval.Parse(`["${key}","${key}"]`))
	require.NoError(t, err)

	// It stops at the limit, and does not build the whole result first.
	lookup, lookups := r.Lookup, 0
	r.Lookup = func(ref Ref) *jsonval.Value { lookups++; return lookup(ref) }
	for _, doc := range []string{`["${key}","${key}!"]`, `"` + strings.Repeat("${key}", 1000) + `"`, `[` + strings.Repeat(`"${key}",`, 1000) + `0]`} {
		_, err = r.JSON(jsonval.Parse(doc))
		require.ErrorIs(t, err, ErrTooLarge)
	}
	require.Less(t, lookups, 20)
}

func TestAnyValueArrivesUnchanged(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"$", "{", "}", "${key}", "$${key}", `"`, `\`, `\u0024`, "\n", "é😀", "\x00", "<"})
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOf(pieces).Draw(t, "pieces"), "")
		got, err := resolver(`{"key":` + jsonval.Quote(text) + `}`).JSON(jsonval.Parse(`["${key}","(${key})"]`))
		require.NoError(t, err)
		var list []string
		require.NoError(t, json.Unmarshal(got, &list))
		require.Equal(t, []string{text, "(" + text + ")"}, list)
	})
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"", "a${key}b", "$${key}", "$$${key}", "${${key}}", "${key.}${key..a}", "${key", "${key.{}", "${x}$", "${+key}$${+key.a}${++key}", "$$${key $${key.a}$$$${key}"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		require.Equal(t, Parse(text, "key"), Parse(Format(Parse(text, "key"), "key"), "key"))
		if text != "" {
			require.Equal(t, []Part{{Text: text}}, Parse(Format([]Part{{Text: text}}, "key"), "key"))
		}
		var joined strings.Builder
		for _, part := range Parse(text, "key") {
			require.NotEqual(t, part.Ref == nil, part.Text == "", "a part is a text or a reference")
			if part.Ref != nil {
				part.Text = part.Ref.String()
			}
			joined.WriteString(part.Text)
		}
		if !strings.Contains(text, "$${key") && !strings.Contains(text, "$${+key") {
			require.Equal(t, text, joined.String())
		}
		require.Equal(t, strings.ReplaceAll(text, "$", ""), strings.ReplaceAll(joined.String(), "$", ""), "only escapes may be lost")
	})
}

func FuzzJSON(f *testing.F) {
	for _, seed := range []string{`{"a":"${steps.1.rows.*}","b":["x${steps.1.s}"]}`, `{"a":"${args.x}"}`, ` [ "\u00e9" , 1.0 ] `, `"$${key}"`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, doc string) {
		if jsonval.TooDeep(doc) || !json.Valid([]byte(doc)) || !utf8.ValidString(doc) {
			return
		}
		got, err := resolver(values).JSON(jsonval.Parse(doc))
		if err != nil {
			require.ErrorAs(t, err, new(*MissingError))
			return
		}
		require.True(t, json.Valid(got), "%s", got)

		got, err = Resolver{}.JSON(jsonval.Parse(doc))
		require.NoError(t, err)
		require.Equal(t, leaves(doc), leaves(string(got)), "with no roots, nothing changes")
	})
}

func leaves(doc string) (found []string) {
	for node := range jsonval.Parse(doc).Walk() {
		if !node.IsObject() && !node.IsList() {
			found = append(found, strings.Join(node.Path, ".")+"="+node.Text())
		}
	}
	return found
}
