package hints

import "strings"

// Explain turns the text of an error into a hint.
func (e *Explainer) Explain(errorText string) Hint {
	text := Mask(errorText)
	if e != nil {
		for _, rule := range e.rules {
			if hint, ok := rule.explain(text); ok {
				return hint
			}
		}
	}
	f := finding{category: Unknown, detail: text}
	switch {
	case strings.HasPrefix(text, "HTTP 401"), strings.HasPrefix(text, "HTTP 403"):
		f.category = Authentication
	case strings.HasPrefix(text, "HTTP 429"):
		f.category = RateLimited
	case strings.HasPrefix(text, "HTTP 4"):
		f.category = HTTPClientError
	case strings.HasPrefix(text, "HTTP 5"):
		f.category = HTTPServerError
	case strings.Contains(text, "connection refused"):
		f.category = ConnectionFailure
	case strings.Contains(text, "deadline exceeded"):
		f.category = Timeout
	}
	return f.hint()
}
