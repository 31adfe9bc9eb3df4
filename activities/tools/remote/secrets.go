package remote

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/internal/jsonval"
	"github.com/agenttx-go/agenttx/internal/lazy"
)

const maxErrorBytes = 16 << 10

// Secrets are the values that a tools file takes from the environment.
//
// In whatever a tool answers, each is replaced by a marker: [env:NAME], or
// [env:NAME:3] for one of its other spellings. A template puts the value back
// when an undo sends a result or a before, so masking never changes what an
// undo restores. Text that only looks like a marker becomes [env:NAME:=…], or
// an agent could have a secret written wherever it had written the marker.
//
// The zero value is empty. Once filled, it is safe for concurrent use.
type Secrets struct {
	byName map[string]*secret
	issued []*Issued
}

// Add records a variable, and the name of the field or header that uses it.
func (s *Secrets) Add(name, value, field string) {
	if known := s.byName[name]; known != nil && known.credential {
		return
	}
	if s.byName == nil {
		s.byName = map[string]*secret{}
	}
	s.byName[name] = newSecret(value, credentialName().MatchString(name+" "+field))
}

// AnyIn reports whether a variable's value stands in text, even one too ordinary to be masked.
func (s *Secrets) AnyIn(text string) bool {
	if s == nil {
		return false
	}
	for _, secret := range s.byName {
		if value := strings.TrimSpace(secret.value); value != "" && strings.Contains(text, value) {
			return true
		}
	}
	return false
}

func (s *Secrets) lookup(name string) *jsonval.Value {
	if s == nil || s.byName[name] == nil {
		return nil
	}
	return jsonval.Parse(jsonval.Quote(s.byName[name].value))
}

// marker matches a marker: the variable's name, and which spelling it stands for.
var marker = lazy.Regexp(`\[env:(\w+)(?::([=?#0-9]+))?\]`)

// MarkerIn returns the first marker of one of the variables in text, or "".
func (s *Secrets) MarkerIn(text string) string {
	if s == nil || !strings.Contains(text, "[env:") {
		return ""
	}
	for _, m := range marker().FindAllStringSubmatch(text, -1) {
		if s.byName[m[1]] != nil {
			return m[0]
		}
	}
	return ""
}

func markerFor(name, spelling string) string {
	return "[env:" + strings.TrimSuffix(name+":"+spelling, ":") + "]"
}

type replacement struct {
	start, end int
	with       string
}

// Mask replaces the secrets in text.
func (s *Secrets) Mask(text string) string {
	if s == nil {
		return text
	}
	var found []replacement
	for name, secret := range s.byName {
		for start, end := range secret.find(text) {
			found = append(found, replacement{start, end, markerFor(name, secret.spellingOf(text[start:end]))})
		}
	}
	for secret := range s.allIssued {
		for start, end := range secret.find(text) {
			found = append(found, replacement{start, end, markerFor(issuedName, "?")})
		}
	}
	if strings.Contains(text, "[env:") {
		for _, at := range marker().FindAllStringIndex(text, -1) {
			if m := marker().FindStringSubmatch(text[at[0]:at[1]]); s.byName[m[1]] != nil {
				found = append(found, replacement{at[0], at[1], markerFor(m[1], "="+m[2])})
			}
		}
	}
	if found == nil {
		return text
	}
	slices.SortFunc(found, func(a, b replacement) int {
		return cmp.Or(a.start-b.start, b.end-a.end, strings.Compare(a.with, b.with))
	})
	var out strings.Builder
	done := 0
	for _, r := range found {
		if r.start >= done {
			out.WriteString(text[done:r.start] + r.with)
			done = r.end
		}
	}
	return out.String() + text[done:]
}

// MaskJSON masks inside strings and names, so that the document stays JSON.
func (s *Secrets) MaskJSON(doc string) string {
	if !s.mayBeIn(doc) {
		return doc
	}
	return jsonval.MapScalars(doc, func(raw string) string {
		value := jsonval.Parse(raw)
		if value.IsString() {
			if masked := s.Mask(value.Text()); masked != value.Text() {
				return jsonval.Quote(masked)
			}
			return raw
		}
		for name, secret := range s.byName {
			if secret.value == raw && len(secret.patterns) > 0 {
				return jsonval.Quote(markerFor(name, "#"))
			}
		}
		return raw
	})
}

// mayBeIn rules out most documents without reading their values one by one.
func (s *Secrets) mayBeIn(doc string) bool {
	if s == nil || len(s.byName) == 0 {
		return false
	}
	for _, secret := range s.byName {
		if secret.mayBeIn(doc) {
			return true
		}
	}
	for secret := range s.allIssued {
		if secret.mayBeIn(doc) {
			return true
		}
	}
	// Only \u00… can spell a letter of an anchor or a marker in another way.
	return strings.Contains(doc, "[env:") || strings.Contains(doc, `\u00`)
}

// restore reverses MaskJSON. It is not exact if it meets a secret that it may
// not reveal, or whose spelling is not known.
func (s *Secrets) restore(doc string, reveal bool) (_ string, exact bool) {
	if s == nil || !strings.Contains(doc, "[env:") {
		return doc, true
	}
	exact = true
	doc = jsonval.MapScalars(doc, func(raw string) string {
		if !marker().MatchString(raw) {
			return raw
		}
		isNumber := false
		text := marker().ReplaceAllStringFunc(jsonval.Parse(raw).Text(), func(found string) string {
			m := marker().FindStringSubmatch(found)
			secret, spelling := s.byName[m[1]], m[2]
			index, err := strconv.Atoi(spelling)
			switch {
			case secret == nil:
				return found
			case strings.HasPrefix(spelling, "="):
				return markerFor(m[1], spelling[1:])
			case !reveal:
			case spelling == "" || spelling == "#":
				isNumber = spelling == "#" && json.Valid([]byte(secret.value))
				return secret.value
			case err == nil && index < len(secret.spellings):
				return secret.spellings[index]
			}
			exact = false
			return found
		})
		if isNumber {
			return text
		}
		return jsonval.Quote(text)
	})
	return doc, exact
}

// Clean makes a result fit to be stored: masked, and with an error of bounded length.
func (s *Secrets) Clean(result tools.Result) tools.Result {
	if result.Output != nil {
		result.Output = json.RawMessage(s.MaskJSON(string(result.Output)))
	}
	if result.Headers != nil {
		result.Headers = json.RawMessage(s.MaskJSON(string(result.Headers)))
	}
	if len(result.Output) > tools.MaxResultBytes {
		result.Output, result.TooLarge = nil, true
	}
	// Cutting first could leave the start of a secret.
	result.Error = s.Mask(result.Error)
	if len(result.Error) > maxErrorBytes {
		result.Error = result.Error[:maxErrorBytes] + "…"
	}
	result.Error = strings.ToValidUTF8(result.Error, "\uFFFD")
	if hint := result.Hint; hint != nil {
		result.Hint = new(hints.New(hint.Category, s.Mask(hint.Key), s.Mask(hint.Value), s.Mask(strings.TrimPrefix(hint.Text, "Hint: "))))
	}
	return result
}

// Guard is an action whose results are all cleaned.
func (s *Secrets) Guard(run tools.ActionFunc) tools.Action {
	return tools.ActionFunc(func(ctx context.Context, call tools.Call) tools.Result { return s.Clean(run(ctx, call)) })
}

// Checked adds tools.Checker to an action. check returns the refusal of a call that cannot work, or else the zero Result.
func (s *Secrets) Checked(action tools.Action, check func(tools.Call) tools.Result) tools.Action {
	return checked{action, func(call tools.Call) tools.Result { return s.Clean(check(call)) }}
}

type checked struct {
	tools.Action
	check func(tools.Call) tools.Result
}

func (c checked) Check(call tools.Call) *hints.Hint { return c.check(call).Hint }
