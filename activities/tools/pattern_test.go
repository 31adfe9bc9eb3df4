package tools

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/internal/jsonval"
)

func withPattern(pattern string) string { return `{"pattern":` + jsonval.Quote(pattern) + `}` }

func schemaOfTo(t *testing.T, inner string) *Schema {
	t.Helper()
	schema, err := NewSchema([]byte(`{"properties":{"to":` + inner + `}}`))
	require.NoError(t, err)
	return schema
}

func to(text string) []byte { return jsonval.Object("to", jsonval.Quote(text)) }

func TestPatterns(t *testing.T) {
	for _, c := range []struct{ pattern, good, bad string }{
		{`^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$`, "-12.50", "+."}, // pydantic's Decimal
		{`^(?!\.)(?!.*\.\.)[\w'+\-\.]+@[a-z.]+$`, "a.b@c.de", "a..b@c.de"},
		{`^(\p{Extended_Pictographic}|\p{Emoji_Component})+$`, "👍🏽", "a"},
		{`^\p{Script=Greek}\P{L}$`, "α1", "a1"},
		{`^(?<twice>\w)\k<twice>$`, "aa", "ab"},
		{`^[\u00c0-\u00ff]\u{1F600}\uD83D\uDE00$`, "é😀😀", "e😀😀"},
		{`^a$`, "a", "a\n"},
		{`^\d\w$`, "1a", "١a"},
		{`^.$`, "😀", "\r"},
		{`^\s\S$`, "\u00a0a", " \ufeff"},
		{`^[^\s.][\S]$`, "ab", "\va"},
		{`^[\s-x]$`, "-", "a"},
		{`^[^][a]$`, "\na", "b"},
		{`^\_\@\p{Emoji}$`, "_@😀", "_@a"},
		{`^[\w-.]+\p{L}{$`, "a-.é{", "a-.p{L}{"},
		// Go's syntax
		{`^(?P<n>a)\z`, "a", "az"},
		{`(?i)^ab$`, "aB", "ac"},
		{`(?s)^.$`, "\n", "ab"},
		{`^[[:alpha:].]\pL$`, "aé", "1é"},
		{`^\Qa.\E$`, "a.", "ab"},
		{`^\[[^]]*\]$`, "[ab]", "[a]]"},
	} {
		// A look-ahead that always holds gives the pattern to the other engine.
		for _, pattern := range []string{c.pattern, c.pattern + `(?!\b\B)`} {
			schema := schemaOfTo(t, withPattern(pattern))
			assert.Nil(t, schema.Check(to(c.good)), pattern)
			if hint := schema.Check(to(c.bad)); assert.NotNil(t, hint, pattern) {
				assert.Equal(t, "to", hint.Key)
				assert.Contains(t, hint.Text, "does not match pattern")
			}
		}
	}
}

func TestAPatternIsQuotedAsWritten(t *testing.T) {
	_, err := NewSchema([]byte(withPattern(`(a.`)))
	assert.ErrorContains(t, err, "missing closing ) in `(a.`")
	assert.Contains(t, schemaOfTo(t, withPattern(`^a.$`)).Check(to("b")).Text, "'^a.$'")
}

// slow takes exponential time on a run of a that ends in another character.
const slow = `^(?=a)(a|aa?)+\1$`

func TestRunningOutOfTimeIsNoVerdict(t *testing.T) {
	text := strings.Repeat("a", 80) + "!"
	for name, c := range map[string]struct{ schema, args, subject string }{
		"plain": {withPattern(slow), string(to(text)), "'to'"},
		"not":   {`{"not":` + withPattern(slow) + `}`, string(to(text)), "'to'"},
		"name":  {`{"patternProperties":{` + jsonval.Quote(slow) + `:false}}`, `{"to":{"` + text + `":1}}`, "the arguments"},
		// Each of these takes a small part of the limit.
		"many": {`{"items":{"not":` + withPattern(slow) + `}}`, `{"to":[` + strings.Repeat(`"aaaaaaaaaaaa!",`, 50_000) + `"b"]}`, "'to'"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			schema, start := schemaOfTo(t, c.schema), time.Now()
			assert.Equal(t, &hints.Hint{Category: hints.Timeout, Text: "Hint: The check of " + c.subject + " ran out of time (1s) on the schema's pattern " +
				slow + ". The tool was not called. Send less text, or have the pattern simplified."}, schema.Check([]byte(c.args)))
			assert.Less(t, time.Since(start), 5*patternTime)
		})
	}
}

func TestOnlyBacktrackingIsLimited(t *testing.T) {
	long := to(strings.Repeat("ab", 1<<20))
	assert.Nil(t, schemaOfTo(t, withPattern(`^(a|b|ab)*$`)).Check(long))
	assert.Contains(t, schemaOfTo(t, withPattern(`^(\w+\s?)*$`)).Check(to(strings.Repeat("a", 80)+"!")).Text, "does not match")
	assert.Regexp(t, "ran out of (memory|time)", schemaOfTo(t, withPattern(`^(?=a)(a|b|ab)*\1$`)).Check(long).Text)
}

func TestASlowCheckSpoilsNoOther(t *testing.T) {
	schema := schemaOfTo(t, withPattern(slow))
	done := make(chan struct{})
	var others sync.WaitGroup
	for n := range 3 {
		others.Go(func() {
			for running := true; running; {
				select {
				case <-done:
					running = false
				case <-time.After(time.Millisecond):
				}
				assert.Nil(t, schema.Check(to("aa")))
				assert.Contains(t, schema.Check(to(fmt.Sprint(n))).Text, fmt.Sprintf("'%d' does not match", n))
			}
		})
	}
	assert.Contains(t, schema.Check(to(strings.Repeat("a", 80)+"!")).Text, "ran out of time")
	close(done)
	others.Wait()
	for range cap(schema.compiled.idle) {
		assert.Nil(t, schema.Check(to("aa")), "each check starts afresh")
	}
}
