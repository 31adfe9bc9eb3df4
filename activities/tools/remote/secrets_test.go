package remote

import (
	"encoding/base64"
	"encoding/json"
	"html"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/internal/jsonval"
)

func holding(name, value string) *Secrets {
	secrets := new(Secrets)
	secrets.Add(name, value, "")
	return secrets
}

func TestEverySpellingIsMasked(t *testing.T) {
	asJSON := func(text string) string { quoted, _ := json.Marshal(text); return string(quoted) }
	rapid.Check(t, func(t *rapid.T) {
		value := "Qz7Kx" + rapid.StringMatching(`[a-z /+&<"'\\%=é😀]{3,12}`).Draw(t, "middle") + "Wv9Jy"
		secrets := holding("X", value)
		for _, echo := range []string{
			value, asJSON(value), asJSON(asJSON(value)), strings.ReplaceAll(asJSON(value), "/", `\/`),
			url.QueryEscape(value), url.PathEscape(value), url.QueryEscape(url.PathEscape(value)), html.EscapeString(value),
			base64.StdEncoding.EncodeToString([]byte(value)),
			base64.StdEncoding.EncodeToString([]byte("u:" + value)),
			url.QueryEscape(base64.StdEncoding.EncodeToString([]byte("use:" + value + ":"))),
			base64.RawURLEncoding.EncodeToString([]byte("use:" + value)),
		} {
			assert.Regexp(t, `^got .{0,8}\[env:X[^\]]*\].{0,14} here$`, secrets.Mask("got "+echo+" here"), echo)
		}
	})
}

func TestWhatCountsAsASecret(t *testing.T) {
	for _, c := range []struct{ name, value, doc, want string }{
		{"PORT", "8080", `{"id":"8080","n":18080}`, ""},
		{"REGION", "eu", `{"eu":"eu"}`, ""},
		{"TOKEN", "", `{"a":"b"}`, ""},
		{"API_KEY", "true", `[true,"untrue","true"]`, `[true,"untrue","[env:API_KEY]"]`},
		{"PIN", "1234", `[12345,1234,"a1234","pin%3D1234"]`, `[12345,"[env:PIN:#]","a1234","pin%3D[env:PIN]"]`},
		{"X", "hunter2", `{"hunter2":"\u0068unter2!"}`, `{"[env:X]":"[env:X]!"}`},
		{"X", "Bearer abcd1234efgh\n", `"bad token abcd1234efgh"`, `"bad token [env:X:`},
		{"X", "https://hooks.example.com/services/T000/B000/XXXXXXXX", `"Cannot POST /services/T000/B000/XXXXXXXX"`, `"Cannot POST [env:X:`},
		{"X", "postgres://app:s3cr3t@db/app", `"bad password s3cr3t"`, `"bad password [env:X:`},
	} {
		masked := holding(c.name, c.value).MaskJSON(c.doc)
		if c.want == "" {
			assert.Equal(t, c.doc, masked)
		}
		assert.True(t, strings.HasPrefix(masked, c.want), "%+v: %s", c, masked)
	}
}

func TestCuttingAnErrorLeavesNoPartOfASecret(t *testing.T) {
	const value = "QQQQQQQQ12345678"
	for pad := maxErrorBytes - len(value); pad <= maxErrorBytes; pad++ {
		cleaned := holding("X", value).Clean(tools.Result{Error: strings.Repeat(".", pad) + value + " and more text"})
		require.NotContains(t, cleaned.Error, "Q")
		require.Less(t, len(cleaned.Error), maxErrorBytes+10)
	}
}

func TestAnUndoIsNotSentWithAMarkerInPlaceOfData(t *testing.T) {
	secrets := holding("X", "abc&def&ghi")
	before := secrets.MaskJSON(`{"name":"Ann","page":"abc&amp;def&amp;ghi"}`)
	scope := NewScope(tools.Call{Phase: tools.PhaseUndo, Before: []byte(before)}, secrets)
	_, err := scope.Payload([]byte(`"${before.name}"`))
	require.NoError(t, err)
	_, err = scope.Payload([]byte(`"${before.page}"`))
	require.Error(t, err)
	assert.Contains(t, scope.Unsent(err).Error, "cannot be put back")

	call := tools.Call{Phase: tools.PhaseUndo, Before: []byte(secrets.MaskJSON(`["abc&def&ghi"]`))}
	_, err = NewScope(call, secrets).Payload([]byte(`"${before}"`))
	require.NoError(t, err)
	_, err = NewScope(call, secrets).Public().Payload([]byte(`"${before}"`))
	require.Error(t, err)
}

// Text that only looks like a marker must come back as itself, not as the secret.
func FuzzMaskingIsReversible(f *testing.F) {
	const value = "s3cret/value"
	for _, seed := range []string{"", value, "a" + value + value, "[env:X]", "[env:X:=]", "[env:X:#]", "[env:X:2] [env:Y]", "[env:" + value + "]", "[env:X:]", `s3cret%2Fvalue \`} {
		f.Add(seed)
	}
	secrets := holding("X", value)
	f.Fuzz(func(t *testing.T, text string) {
		text = strings.ToValidUTF8(text, "")
		doc := string(jsonval.Object(text, jsonval.Quote(text), "n", "-1.5e+3"))
		masked := secrets.MaskJSON(doc)
		require.True(t, json.Valid([]byte(masked)))
		require.NotContains(t, masked, value)
		if restored, exact := secrets.restore(masked, true); exact {
			require.Equal(t, doc, restored)
		}
	})
}
