// Package hints turns an error into one line that tells an agent what is at
// fault and what to do about it.
package hints

// Category is the kind of a failure.
type Category string

// The categories. Their names are part of the API.
const (
	ForeignKeyViolation Category = "foreign_key_violation"
	UniqueViolation     Category = "unique_violation"
	NotNullViolation    Category = "not_null_violation"
	CheckViolation      Category = "check_violation"
	MissingSchemaObject Category = "missing_schema_object"
	MissingRecord       Category = "missing_record"
	MissingArgument     Category = "missing_argument"
	MissingKey          Category = "missing_key"
	NullReference       Category = "null_reference"
	InvalidValue        Category = "invalid_value"
	Conflict            Category = "conflict"
	PermissionDenied    Category = "permission_denied"
	FileNotFound        Category = "file_not_found"
	RateLimited         Category = "rate_limited"
	Authentication      Category = "authentication"
	HTTPClientError     Category = "http_client_error"
	HTTPServerError     Category = "http_server_error"
	Timeout             Category = "timeout"
	ConnectionFailure   Category = "connection_failure"
	MalformedJSON       Category = "malformed_json"
	UnknownTool         Category = "unknown_tool"
	UnresolvedReference Category = "unresolved_reference"
	Unknown             Category = "unknown"
)

// Hint is what an agent is told about a failure.
type Hint struct {
	// Text is one line that starts with "Hint: ", has at most 240 characters
	// and holds no secret.
	Text     string   `json:"hint"`
	Category Category `json:"category"`
	// Key and Value are the field at fault and its value, where the error names them.
	// A key is an argument of the call, or a name that the error marks as one.
	Key   string `json:"key"`
	Value string `json:"value"`
}

// Categories lists every category.
func Categories() []Category {
	return []Category{
		ForeignKeyViolation, UniqueViolation, NotNullViolation, CheckViolation, MissingSchemaObject,
		MissingRecord, MissingArgument, MissingKey, NullReference, InvalidValue, Conflict,
		PermissionDenied, FileNotFound, RateLimited, Authentication, HTTPClientError, HTTPServerError,
		Timeout, ConnectionFailure, MalformedJSON, UnknownTool, UnresolvedReference, Unknown,
	}
}
