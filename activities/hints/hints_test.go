package hints

import (
	"encoding/json"
	jsonv2 "encoding/json/v2"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var builtIn *Explainer

func requireWellFormed(t *testing.T, hint Hint) {
	t.Helper()
	require.True(t, strings.HasPrefix(hint.Text, "Hint: "), hint.Text)
	require.LessOrEqual(t, utf8.RuneCountInString(hint.Text), 240)
	require.LessOrEqual(t, max(len(hint.Key), len(hint.Value)), 256)
	require.Contains(t, Categories(), hint.Category)
	for _, text := range []string{hint.Text, hint.Key, hint.Value} {
		require.True(t, utf8.ValidString(text), "%q", text)
		require.False(t, strings.ContainsFunc(text, unicode.IsControl), "%q", text)
	}
}

func TestNewShortensTheMiddle(t *testing.T) {
	long := strings.Repeat("渋谷 ", 500)
	hint := New(InvalidValue, long, long, "Invalid name:\n\x1b\u202e"+long+". Correct it and call again.")
	requireWellFormed(t, hint)
	assert.Regexp(t, `^Hint: Invalid name: 渋谷 .*… Correct it and call again\.$`, hint.Text)
}

func TestNewHoldsNoSecret(t *testing.T) {
	assert.Equal(t, Hint{Text: "Hint: '***' is too short.", Category: InvalidValue, Key: "newPassword"},
		New(InvalidValue, "newPassword", "abc", "'abc' is too short."))
	assert.Equal(t, Hint{Text: "Hint: Bad pg://u:***@h.", Category: InvalidValue, Key: "url"},
		New(InvalidValue, "url", "pg://u:abc@h", "Bad pg://u:abc@h."))
}

func TestForeignKeyNamesTheSingular(t *testing.T) {
	for table, singular := range map[string]string{
		"customers": "customer", "companies": "company", "addresses": "address", "people": "person",
		"statuses": "status", "order_items": "order_item", "skus": "sku", "status": "status", "": "record",
	} {
		assert.Equal(t, Hint{
			Text:     "Hint: Foreign key constraint failed for 'ref'. Ensure target " + singular + " exists before step execution.",
			Category: ForeignKeyViolation, Key: "ref", Value: "c-404",
		}, ForeignKey("ref", table, "c-404"))
	}
}

func TestDatabasesGiveTheSameForeignKeyHint(t *testing.T) {
	const postgres = `ERROR: insert or update on table "orders" violates foreign key constraint "orders_customer_id_fkey"`
	for _, text := range []string{
		postgres + " (SQLSTATE 23503)",
		postgres + "\nDETAIL:  Key (customer_id)=(7) is not present in table \"customers\".",
		"Error 1452 (23000): Cannot add or update a child row: a foreign key constraint fails " +
			"(`shop`.`orders`, CONSTRAINT `fk1` FOREIGN KEY (`customer_id`) REFERENCES `customers` (`id`))",
	} {
		assert.Equal(t, ForeignKey("customer_id", "customers", "").Text, builtIn.Explain(text).Text)
	}
}

// The category decides whether earlier steps are undone.
func TestStatusAndBody(t *testing.T) {
	for text, want := range map[string]Category{
		`HTTP 401: {"error":"user not found"}`:                         Authentication,
		`HTTP 403: `:                                                   Authentication,
		`HTTP 403: {"message":"API rate limit exceeded"}`:              RateLimited,
		`HTTP 403: {"message":"You do not have permission to refund"}`: PermissionDenied,
		`HTTP 429: invalid request rate`:                               RateLimited,
		`HTTP 503: {"error":"upstream not found"}`:                     HTTPServerError,
		`HTTP 500: open /etc/app.conf: no such file or directory`:      HTTPServerError,
		`HTTP 500: UNIQUE constraint failed: users.email`:              UniqueViolation,
		`HTTP 400: {"error":"timeout must be positive"}`:               InvalidValue,
		`HTTP 400: the offer timed out`:                                HTTPClientError,
		`HTTP 400: {"status":503}`:                                     HTTPClientError,
		`HTTP 404: `:                                                   MissingRecord,
		`HTTP 409: `:                                                   Conflict,
		`Post "http://h/not-found/404": EOF`:                           ConnectionFailure,
		`only 503 of 600 seats were sold`:                              Unknown,
		`FEHLER: doppelter Schlüsselwert (SQLSTATE 23505)`:             UniqueViolation,
		``: Unknown,
	} {
		assert.Equal(t, want, builtIn.Explain(text).Category, text)
	}
}

func TestSourceLinesSayNothing(t *testing.T) {
	for _, text := range []string{
		"file:///a.mjs:2\nif (!ok) fail('timed out')\n    ^\n\nError: the till is closed\n    at notFound (a.mjs:2:5)",
		"Traceback (most recent call last):\n  File \"a.py\", line 404, in f\n    fail('timed out')\nException: the till is closed",
		"panic: the till is closed\n\ngoroutine 1 [running]:\nmain.f(\"timed out\")\n\t/a.go:1",
	} {
		hint := builtIn.Explain(text)
		assert.Equal(t, Unknown, hint.Category, text)
		assert.Contains(t, hint.Text, "the till is closed")
	}
}

func TestGoJSONErrors(t *testing.T) {
	type Order struct{ Tags []string }
	wrong := []byte(`{"Tags": ["a", 1]}`)
	for _, err := range []error{json.Unmarshal(wrong, new(Order)), jsonv2.Unmarshal(wrong, new(Order))} {
		hint := builtIn.Explain(err.Error())
		assert.Equal(t, []any{InvalidValue, "Tags"}, []any{hint.Category, hint.Key}, err)
	}
	for _, text := range []string{"<html>", `{"a":`, `{"a":1,"a":2}`} {
		assert.Equal(t, MalformedJSON, builtIn.Explain(jsonv2.Unmarshal([]byte(text), new(any)).Error()).Category, text)
	}
}

func TestWording(t *testing.T) {
	for text, want := range map[string]string{
		`{"detail":"Failing row contains (1, hunter)"}`:                                   "The step failed. Change the call or take another approach.",
		`HTTP 400: unknown customer c-404`:                                                "Request refused: HTTP 400: unknown customer c-404. Correct the request before sending it again.",
		"starting\nfatal: the till is closed\nbye":                                        "The step failed: fatal: the till is closed. Change the call or take another approach.",
		`HTTP 429: {"message":"Too fast","retry_after":30}`:                               "Rate limited: Too fast (HTTP 429). Wait 30 s, then try the call again.",
		`HTTP 422: {"errors":[{"detail":"must be an IBAN","pointer":"#/payee/iban"}]}`:    "Invalid value for 'iban': must be an IBAN (HTTP 422). Correct it and call again.",
		`HTTP 400: {"errors":[{"field":"qty","message":"must be 1 or more","input":{"a":`: "Invalid value for 'qty': must be 1 or more (HTTP 400). Correct it and call again.",
	} {
		assert.Equal(t, "Hint: "+want, builtIn.Explain(text).Text)
	}
}

func TestUsersRulesComeFirst(t *testing.T) {
	explainer, err := NewExplainer(
		Rule{Pattern: `(?P<key>seat) (?P<value>\w+) on (?P<flight>\w+) not found`, Category: " Conflict", Hint: "Seat ${value} of ${flight} is gone. Pick another $key under $500."},
		Rule{Pattern: `E42 .*`, Category: RateLimited},
	)
	require.NoError(t, err)
	assert.Equal(t, Hint{Text: "Hint: Seat 14C of LH4 is gone. Pick another seat under $500.", Category: Conflict, Key: "seat", Value: "14C"},
		explainer.Explain("HTTP 404: seat 14C on LH4 not found"))
	assert.Equal(t, "Hint: Rate limited: E42 token=***. Wait, then send the same call again.", explainer.Explain("E42 token=abc").Text)
	assert.Equal(t, MissingRecord, explainer.Explain("HTTP 404: gone").Category)
}

func TestBadRulesNameTheCause(t *testing.T) {
	for cause, rule := range map[string]Rule{
		"pattern is missing":               {Category: Conflict},
		"missing closing )":                {Pattern: "(a", Category: Conflict},
		`category "clash" is not one of`:   {Pattern: "a", Category: "clash"},
		"hint uses ${seat}, but the patte": {Pattern: "a", Category: Conflict, Hint: "${seat}"},
	} {
		_, err := NewExplainer(rule)
		assert.ErrorContains(t, err, cause)
	}
}

func TestTablesAreComplete(t *testing.T) {
	for _, category := range Categories() {
		assert.NotEmpty(t, advice[category].todo, category)
	}
	for _, table := range [][]clue{signatures, phrases, mentions} {
		for _, c := range table {
			assert.False(t, c.pattern().MatchString("all is well"), c.pattern())
		}
	}
}

func TestCauseAfterALongLog(t *testing.T) {
	hint := builtIn.Explain(strings.Repeat("copied a row\n", 8<<20/13) + "KeyError: 'region'")
	assert.Equal(t, MissingKey, hint.Category)
	assert.Equal(t, "region", hint.Key)
}

func FuzzExplain(f *testing.F) {
	for _, seed := range []string{
		"", "\xff\x00", `{"a":[{"b":"\`, `x "{\"message\":\"{'code': 5}\"}"`, "a://b:c@", "^\nCaused by:\n  File \"a\", line 1",
		`Key (a, token)=(1, 2) is not present in table "İs".`, "password\n  short [type=a, input_value='x'", "<html><p>&#0;",
	} {
		f.Add(seed)
	}
	for i, sample := range readSamples(f, "tuning.jsonl") {
		if i%20 == 0 {
			f.Add(sample.Raw)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		hint := builtIn.Explain(text)
		requireWellFormed(t, hint)
		require.Equal(t, hint, builtIn.Explain(text))
		requireWellFormed(t, New(Unknown, text, text, text))
		requireWellFormed(t, ForeignKey(text, text, text))

		const secret = "Zq8v1Xw7Kp3m"
		if !strings.Contains(text, secret) {
			marked := text + "\n\npassword=" + secret + " " + text
			hint = builtIn.Explain(marked)
			require.NotContains(t, Mask(marked)+hint.Text+hint.Key+hint.Value, secret)
		}
	})
}

// BenchmarkExplain has the texts most likely to make a scanner look at the same bytes again.
func BenchmarkExplain(b *testing.B) {
	for _, unit := range []string{
		"copied a row\n", "a", ":", "a://b:", "token ", "token:", `token:\`, "password='", "--token ", "4 ", `{"a":`, `{"message":"{a:b}"}`,
		"BEGIN ", "cookie: ", "?key=a", "auth', args: [", "token)=(", "Caused by: a\n", `"' `, "token value ", "Basic ",
	} {
		text := strings.Repeat(unit, 8<<20/len(unit))
		b.Run(unit, func(b *testing.B) {
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				builtIn.Explain(text)
			}
		})
	}
}
