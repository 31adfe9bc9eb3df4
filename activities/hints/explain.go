package hints

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/agenttx-go/agenttx/internal/jsonval"
	"github.com/agenttx-go/agenttx/internal/lazy"
)

// Explain turns the text of an error into a hint. The same text always gives
// the same hint, in time linear in its length. Its key is a name that the error marks as one.
func (e *Explainer) Explain(errorText string) Hint { return e.ExplainCall(errorText, nil) }

// ExplainCall is Explain for the error of a call with these arguments. A plain
// word of the error can be the key too, if it is the name of one of them.
func (e *Explainer) ExplainCall(errorText string, args json.RawMessage) Hint {
	text := maskMarked(plain(errorText))
	found := diagnose(text)
	secrets := found.secrets()
	text, found.detail = hideWords(text, secrets), hideWords(found.detail, secrets)
	if e != nil {
		for _, rule := range e.rules {
			if hint, ok := rule.explain(text); ok {
				return hint
			}
		}
	}
	if found.value != "" && secrecyOf(found.key) != public {
		found.value = masked // now, while the key still tells that it is a secret
	}
	found.confirm(jsonval.Parse(args))
	return found.hint()
}

// diagnose explains the first cause that can be explained.
func diagnose(text string) finding {
	best := finding{category: Unknown}
	for _, cause := range causes(window(text)) {
		found := readFacts(cause).diagnose()
		switch {
		case best.category == Unknown && (found.category != Unknown || best.detail == ""):
			best = found
		case best.category == found.category && best.key == "" &&
			(found.key != "" || !strings.Contains(best.detail, " ") && strings.Contains(found.detail, " ")):
			best = found
		}
	}
	return best
}

// passing are the categories that undo nothing. A wrong guess at one makes the
// agent repeat a call that cannot succeed, so loose words alone must not lead there.
var passing = []Category{Timeout, ConnectionFailure, HTTPServerError}

// names are left out before phrases are looked for: a column may be called "timeout".
var names = lazy.Regexp(`'[^'\s]+'|"[^"\s]+"|` + "`[^`\\s]+`" + `|\w+://[^\s"']+|(?:^|\s)/[^\s:]+`)

func (f facts) diagnose() finding {
	text := strings.Join(bothEnds(slices.Concat(f.prose, f.messages)), "\n")
	signature := earliestOf(signatures, text)
	certain := cmp.Or(byDatabaseCode(slices.Concat(f.codes, submatches(databaseCode, text))), signature.category)
	if certain == InvalidValue && signature.category == MalformedJSON {
		certain = MalformedJSON // PostgreSQL has one code for all text that does not parse
	}
	category := f.weighStatus(certain, cmp.Or(certain, f.likely(text)))

	found := finding{category: category, detail: f.detail(signature, category)}
	if signature.category == category {
		found.todo = signature.todo
	}
	if category == Unknown || category == RateLimited || category == Authentication || slices.Contains(passing, category) {
		if seconds, err := strconv.Atoi(f.retryAfter); err == nil && category != Unknown {
			found.todo = "Wait " + strconv.Itoa(seconds) + " s, then try the call again."
		}
		return found
	}
	found.culprit = f.locate(category, signature, text)
	return found
}

// likely is the category by codes and common phrases.
func (f facts) likely(text string) Category {
	general := names().ReplaceAllString(strings.Join(bothEnds(slices.Concat(f.messages, f.prose)), "\n"), `"_"`)
	coded := byName(slices.Concat(f.codes, submatches(proseCode, text)))
	switch coded {
	case "":
		return firstOf(phrases, general, nil).category
	case InvalidValue:
		return cmp.Or(firstOf(phrases, general, passing).category, coded)
	case ConnectionFailure:
		// Clients report a refused login or a timeout as a failure to connect.
		if said := firstOf(phrases, general, nil).category; said == Timeout || said == Authentication {
			return said
		}
	}
	return coded
}

// weighStatus decides between an HTTP status and what the body says.
func (f facts) weighStatus(certain, said Category) Category {
	byStatus := byStatus(f.status)
	switch {
	case byStatus == "", f.statusQuoted && certain != "":
		if said == "" && f.key != "" && len(f.messages) > 0 {
			return InvalidValue
		}
		return cmp.Or(said, Unknown)
	case f.status == 401, f.status == 429, f.status == 408:
		return byStatus
	case f.status == 403:
		// A bare "Forbidden" is as often a bad key as a missing right.
		saysMore := slices.ContainsFunc(slices.Concat(f.messages, f.prose, f.codes), func(line string) bool {
			return firstOf(phrases, strings.ReplaceAll(words(line), "forbidden", ""), nil).category == PermissionDenied
		})
		if said == RateLimited || said == PermissionDenied && saysMore {
			return said
		}
		return byStatus
	case f.status >= 500:
		// A 500 may pass on the error that the arguments caused. The server's own
		// trouble with a file, a login or another server is none of the agent's.
		if said == RateLimited || f.status == 500 && slices.Contains(causedByArguments, certain) {
			return said
		}
		return byStatus
	case said == "" || slices.Contains(passing, said) || said == InvalidValue && certain == "" && byStatus != HTTPClientError:
		if byStatus == HTTPClientError && f.key != "" && (f.status == 400 || f.status == 422) {
			return InvalidValue
		}
		return byStatus
	}
	return said
}

var causedByArguments = []Category{
	ForeignKeyViolation, UniqueViolation, NotNullViolation, CheckViolation, MissingSchemaObject,
	MissingRecord, MissingArgument, MissingKey, InvalidValue, Conflict,
}
