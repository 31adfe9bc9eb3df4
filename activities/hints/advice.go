package hints

import (
	"slices"
	"strings"

	"github.com/agenttx-go/agenttx/internal/lazy"
)

// wording is what a hint says for a category: what went wrong, and what to do.
type wording struct{ what, todo string }

var advice = map[Category]wording{
	ForeignKeyViolation: {"Foreign key constraint failed", "Create the referenced record first, or remove the records that refer to this one."},
	UniqueViolation:     {"Duplicate value", "Use another value, or update the existing record."},
	NotNullViolation:    {"Null is not allowed", "Supply a value."},
	CheckViolation:      {"Check constraint failed", "Send values that satisfy it."},
	MissingSchemaObject: {"No such name in the schema", "Use a name that exists."},
	MissingRecord:       {"Record not found", "Check the id, or create the record first."},
	MissingArgument:     {"Missing argument", "Add it and call again."},
	MissingKey:          {"Missing key", "Make sure that the data has it before it is read."},
	NullReference:       {"Null reference", "Check that the object exists before it is used."},
	InvalidValue:        {"Invalid value", "Correct it and call again."},
	Conflict:            {"Conflict", "Read the current state and try again."},
	PermissionDenied:    {"Permission denied", "Use a resource or an action that is allowed."},
	FileNotFound:        {"File not found", "Check the path, or create the file first."},
	RateLimited:         {"Rate limited", "Wait, then send the same call again."},
	Authentication:      {"Authentication failed", "Have the tool's credentials checked; other arguments will not help."},
	HTTPClientError:     {"Request refused", "Correct the request before sending it again."},
	HTTPServerError:     {"The service failed", "Wait, then try the call again."},
	Timeout:             {"Timed out", "Wait, then try the call again."},
	ConnectionFailure:   {"Connection failed", "Try again when the service can be reached."},
	MalformedJSON:       {"Malformed JSON", "Check that the text is valid JSON."},
	UnknownTool:         {"Unknown tool", "List the tools and use one of their names."},
	UnresolvedReference: {"Unresolved reference", "Refer to a path that the step's output has."},
	Unknown:             {"The step failed", "Change the call or take another approach."},
}

// finding is what was read from an error, before it is put into words.
type finding struct {
	category Category
	culprit
	// detail is the error's own most telling words.
	detail string
	// todo replaces the category's advice.
	todo string
}

var longWord = lazy.Regexp(`[\w+-]{12,}=*`)

// secrets are those that only the sense of the error gives away.
func (f finding) secrets() []string {
	switch {
	case f.category == Authentication:
		// Whatever such an error quotes is likely to be the credential.
		return slices.DeleteFunc(longWord().FindAllString(f.detail, maxRepeats), func(word string) bool {
			return !strings.ContainsAny(word, "0123456789")
		})
	case f.value != "" && secrecyOf(f.key) != public:
		// As in: Duplicate entry '…' for key 'api_token'
		return []string{f.value}
	}
	return nil
}

func (f finding) hint() Hint {
	if f.category == ForeignKeyViolation && f.key != "" && f.todo == "" {
		return ForeignKey(f.key, f.table, f.value)
	}
	words := advice[f.category]
	sentence, detail := words.what, strings.TrimRight(oneLine(f.detail), " .:;,")
	if f.key != "" {
		sentence += " for '" + clipRunes(f.key, 64) + "'"
	}
	if f.value != "" && len(f.value) <= 40 && !strings.Contains(detail, f.value) {
		sentence += " (" + f.value + ")"
	}
	switch {
	case detail == "":
	case secrecyOf(f.key) != public:
		sentence += " - " + detail // after a colon it would be masked as the key's value
	default:
		sentence += ": " + detail
	}
	if f.todo == "" {
		f.todo = words.todo
	}
	return New(f.category, f.key, f.value, sentence+". "+f.todo)
}
