package template

import (
	"errors"
	"slices"
	"strings"

	"github.com/agenttx-go/agenttx/internal/jsonval"
)

// ErrTooLarge means that a document resolved to more than Resolver.MaxBytes.
var ErrTooLarge = errors.New("too large once its references are put in")

// MissingError is a reference that leads nowhere.
type MissingError struct {
	Ref Ref
	// At is the path, in the document, of the string that holds the reference.
	At []string
}

func (e *MissingError) Error() string { return e.Ref.String() + " has no value" }

// Resolver puts values in place of references. A value put in is never scanned again.
type Resolver struct {
	Roots []string
	// Lookup returns what a reference stands for, or nil. Most use Select.
	Lookup func(Ref) *jsonval.Value
	// Optional lists roots for which a field that is exactly one missing reference is left out.
	Optional []string
	// Nullable lists roots for which such a field is null.
	Nullable []string
	// MaxBytes, if set, bounds the result.
	MaxBytes int
}

// Select follows a path in which "*" maps over a list. It returns nil if any part is missing.
func Select(value *jsonval.Value, path []string) *jsonval.Value {
	if len(path) > jsonval.MaxDepth {
		return nil // each level reads all that is below it, and an output may have 10,000
	}
	for i, name := range path {
		if name != "*" || !value.IsList() {
			value = value.Get(name)
			continue
		}
		items := make([]string, len(value.Members()))
		for j, member := range value.Members() {
			item := Select(member.Value, path[i+1:])
			if item == nil {
				return nil
			}
			items[j] = item.Raw()
		}
		return jsonval.Parse("[" + strings.Join(items, ",") + "]")
	}
	return value
}

// Text joins parts, with each value put in as text.
func (r Resolver) Text(parts []Part) (string, error) {
	var out strings.Builder
	for _, part := range parts {
		if part.Ref != nil {
			value := r.Lookup(*part.Ref)
			if value == nil {
				return "", &MissingError{Ref: *part.Ref}
			}
			part.Text = value.Text()
		}
		if r.tooLarge(out.Len() + len(part.Text)) {
			return "", ErrTooLarge
		}
		out.WriteString(part.Text)
	}
	return out.String(), nil
}

// JSON resolves every string value of a document. A string that is exactly
// one reference takes the value's type.
func (r Resolver) JSON(doc *jsonval.Value) ([]byte, error) {
	return r.appendValue(make([]byte, 0, len(doc.Raw())), doc, nil)
}

func (r Resolver) tooLarge(size int) bool { return r.MaxBytes > 0 && size > r.MaxBytes }

func (r Resolver) appendValue(out []byte, value *jsonval.Value, at []string) (_ []byte, err error) {
	switch {
	case !MayHoldReference(value.Raw()):
		out = append(out, value.Raw()...)
	case value.IsString():
		out, err = r.appendString(out, value.Text())
		if missing, ok := errors.AsType[*MissingError](err); ok {
			missing.At = slices.Clone(at)
		}
	default:
		out, err = r.appendMembers(out, value, at)
	}
	if err == nil && r.tooLarge(len(out)) {
		err = ErrTooLarge
	}
	return out, err
}

// MayHoldReference is a quick look at JSON text. It also sees a "$" or "{" that is written as an escape.
func MayHoldReference(raw string) bool {
	return strings.Contains(raw, "${") || strings.Contains(raw, `\u00`)
}

func (r Resolver) appendString(out []byte, text string) ([]byte, error) {
	parts := Parse(text, r.Roots...)
	if ref := Sole(parts); ref != nil {
		value := r.Lookup(*ref)
		if value == nil {
			return nil, &MissingError{Ref: *ref}
		}
		return append(out, value.Raw()...), nil
	}
	text, err := r.Text(parts)
	return jsonval.AppendQuote(out, text), err
}

func (r Resolver) appendMembers(out []byte, value *jsonval.Value, at []string) (_ []byte, err error) {
	opener, closer := byte('['), byte(']')
	if value.IsObject() {
		opener, closer = '{', '}'
	}
	out = append(out, opener)
	start, at := len(out), append(at, "")
	for _, member := range value.Members() {
		if value.IsObject() && r.missingFrom(r.Optional, member.Value) {
			continue
		}
		if len(out) > start {
			out = append(out, ',')
		}
		if value.IsObject() {
			out = append(jsonval.AppendQuote(out, member.Name), ':')
		}
		at[len(at)-1] = member.Name
		if value.IsObject() && r.missingFrom(r.Nullable, member.Value) {
			out = append(out, "null"...)
		} else if out, err = r.appendValue(out, member.Value, at); err != nil {
			return nil, err
		}
	}
	return append(out, closer), nil
}

// missingFrom reports whether a field is exactly one reference to one of the roots, and has no value.
func (r Resolver) missingFrom(roots []string, field *jsonval.Value) bool {
	if len(roots) == 0 || !field.IsString() {
		return false
	}
	ref := Sole(Parse(field.Text(), r.Roots...))
	return ref != nil && slices.Contains(roots, ref.Root) && r.Lookup(*ref) == nil
}
