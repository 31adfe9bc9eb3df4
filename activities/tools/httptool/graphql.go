package httptool

import (
	"strings"

	"github.com/agenttx-go/agenttx/activities/tools/remote"
	"github.com/agenttx-go/agenttx/internal/jsonval"
	"github.com/agenttx-go/agenttx/internal/lazy"
)

var (
	// graphQLDocument is the start of an operation or a fragment. JSON and searches in prose do not fit it.
	graphQLDocument = lazy.Regexp(`^(?:[\s,\x{FEFF}]|#.*)*(?:(?:query|mutation|subscription)\b\s*\w*\s*[({@#]|fragment\s+\w+\s+on\b|\{\s*[A-Za-z_.#])`)
	graphQLPath     = lazy.Regexp(`(?i)/(?:graphql|gql)(?:\.\w+)?/?$`)
)

func isGraphQL(m *message, a answer) bool {
	const family = "application/graphql"
	if strings.HasPrefix(mediaType(a.Header.Get("Content-Type")), family) || strings.HasPrefix(mediaType(m.header.Get("Content-Type")), family) {
		return true
	}
	operation := m.payload
	if operation.IsList() {
		operation = operation.Get("0")
	} else if operation.IsString() {
		operation = jsonval.Parse(remote.AsJSON([]byte(operation.Text())))
	}
	query := operation.Get("query")
	return query.IsString() && graphQLDocument().MatchString(query.Text()) || operation.Get("extensions", "persistedQuery") != nil ||
		graphQLDocument().MatchString(m.url.Query().Get("query")) || graphQLPath().MatchString(m.url.Path)
}

// graphQLErrors reads one response, or the list that answers a batch.
func graphQLErrors(body []byte) *setback {
	doc := jsonval.Parse(remote.AsJSON(body))
	responses := []jsonval.Member{{Value: doc}}
	if doc.IsList() {
		responses = doc.Members()
	}
	var said []string
	began := false
	for _, response := range responses {
		errs := response.Get("errors")
		if isSet(errs) {
			said = append(said, string(jsonval.Object("errors", errs.Raw())))
		}
		// Even a null "data" means that execution began, and so does an error at a field.
		began = began || response.Get("data") != nil
		for _, err := range errs.Members() {
			began = began || len(err.Get("path").Members()) > 0
		}
	}
	if said == nil {
		return nil
	}
	return &setback{said: strings.Join(said, "\n"), total: !began}
}

// isSet reports whether a value is there, and is not empty, false or 0.
func isSet(value *jsonval.Value) bool {
	if value.IsObject() || value.IsList() {
		return len(value.Members()) > 0
	}
	return !value.IsNull() && value.Text() != "" && value.Raw() != "false" && value.Raw() != "0"
}
