package config

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// value is one field of Settings, with the rule for what it may hold. Viper's
// own casts are not used: they turn what they cannot read into 0.
type value interface {
	fmt.Stringer
	// kindName is the word for the value in --help.
	kindName() string
	// parse sets the field from text.
	parse(text string) error
	// settle checks the field and brings it into its final form. A relative
	// path starts at dir.
	settle(dir string) error
}

type field[T any] struct {
	target *T
	kind   string
	want   string // completes "use ..."
	read   func(string) (T, error)
	valid  func(T) bool
	show   func(T) string // nil is fmt.Sprint
	secret bool
}

func (f field[T]) kindName() string { return f.kind }

func (f field[T]) String() string {
	if f.show != nil {
		return f.show(*f.target)
	}
	return fmt.Sprint(*f.target)
}

func (f field[T]) parse(text string) error {
	v, err := f.read(text)
	if err != nil || !f.valid(v) {
		return f.refuse(text)
	}
	*f.target = v
	return nil
}

func (f field[T]) settle(string) error {
	if !f.valid(*f.target) {
		return f.refuse(f.String())
	}
	return nil
}

func (f field[T]) refuse(text string) error {
	if f.secret {
		return fmt.Errorf("the value is not valid: use %s", f.want)
	}
	return fmt.Errorf("%.100q is not valid: use %s", text, f.want)
}

func between[T int | uint32 | float64 | time.Duration](low, high T) func(T) bool {
	return func(v T) bool { return low <= v && v <= high }
}

func whole[T int | uint32](target *T, low, high T) value {
	return field[T]{
		target: target, kind: "int", valid: between(low, high),
		want: fmt.Sprintf("a whole number from %d to %d", low, high),
		read: func(text string) (T, error) {
			n, err := strconv.ParseInt(text, 10, 32)
			return T(n), err
		},
	}
}

func number(target *float64, low, high float64) value {
	return field[float64]{
		target: target, kind: "number", valid: between(low, high),
		want: fmt.Sprintf("a number from %g to %g, such as 2.5", low, high),
		read: func(text string) (float64, error) { return strconv.ParseFloat(text, 64) },
	}
}

// units is a duration that is written as a count of the unit in the setting's name.
func units(target *time.Duration, unit time.Duration, least int64, most time.Duration) value {
	return field[time.Duration]{
		target: target, kind: "int", valid: between(time.Duration(least)*unit, most),
		want: fmt.Sprintf("a whole number from %d to %d, with no unit", least, most/unit),
		show: func(d time.Duration) string { return strconv.FormatInt(int64(d/unit), 10) },
		read: func(text string) (time.Duration, error) {
			n, err := strconv.ParseUint(text, 10, 64)
			if n > uint64(most/unit) {
				return 0, strconv.ErrRange
			}
			return time.Duration(n) * unit, err
		},
	}
}

func duration(target *time.Duration, low, high time.Duration) value {
	return field[time.Duration]{
		target: target, kind: "duration", valid: between(low, high),
		want: fmt.Sprintf("hours, minutes or seconds from %s to %.0fh, such as 168h for 7 days", low, high.Hours()),
		read: func(text string) (time.Duration, error) { return time.ParseDuration(strings.ToLower(text)) },
	}
}

func boolean(target *bool) value {
	return field[bool]{
		target: target, kind: "bool", want: "true or false",
		valid: func(bool) bool { return true },
		read: func(text string) (bool, error) {
			text = strings.ToLower(text)
			switch text {
			case "yes", "on":
				return true, nil
			case "no", "off":
				return false, nil
			}
			return strconv.ParseBool(text)
		},
	}
}

func text(target *string) field[string] {
	return field[string]{
		target: target, kind: "string", want: "one line of text (in a file, put backslashes in single quotes)",
		valid: func(s string) bool { return !strings.ContainsFunc(s, unicode.IsControl) },
		read:  func(s string) (string, error) { return s, nil },
	}
}

func name(target *string) value {
	f := text(target)
	oneLine := f.valid
	f.want = "a name of 1 to 255 bytes, on one line"
	f.valid = func(s string) bool { return s != "" && len(s) <= 255 && oneLine(s) }
	return f
}

func choice(target *string, options ...string) value {
	f := text(target)
	f.want = "one of " + strings.Join(options, ", ")
	f.read = func(s string) (string, error) { return strings.ToLower(s), nil }
	f.valid = func(s string) bool { return slices.Contains(options, s) }
	return f
}

const listKind = "list"

// list is written with commas between its items.
func list(target *[]string) value {
	return field[[]string]{
		target: target, kind: listKind, want: "one line with commas between its items",
		valid: func(items []string) bool { return !strings.ContainsFunc(strings.Join(items, ""), unicode.IsControl) },
		show:  func(items []string) string { return strings.Join(items, ",") },
		read: func(text string) (items []string, _ error) {
			for item := range strings.SplitSeq(text, ",") {
				if item = strings.TrimSpace(item); item != "" {
					items = append(items, item)
				}
			}
			return items, nil
		},
	}
}

func token(target *string) value {
	f := text(target)
	f.secret = true
	f.want = "ASCII letters, digits and punctuation, with no spaces"
	f.valid = func(s string) bool {
		return !strings.ContainsFunc(s, func(r rune) bool { return r <= ' ' || r > '~' })
	}
	return f
}

func isHostPort(s string) bool {
	host, port, err := net.SplitHostPort(s)
	_, portErr := strconv.ParseUint(port, 10, 16)
	return err == nil && portErr == nil && !strings.ContainsAny(host, "/ ")
}

// isURL takes only what can stand before a method's path, and no password.
func isURL(s string) bool {
	u, err := url.Parse(s)
	return err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Hostname() != "" && !strings.ContainsAny(s, "@?#")
}

// apiAddress also takes a URL, for the commands that call a node.
func apiAddress(target *string) value {
	f := text(target)
	f.kind, f.want = "host:port", "a host and a port, such as 127.0.0.1:50051, or to call a node its https:// URL"
	f.valid = func(s string) bool { return isHostPort(s) || isURL(s) }
	return f
}

// clusterAddress also takes gRPC's own forms, such as dns:///host:7233.
func clusterAddress(target *string) value {
	f := text(target)
	f.kind, f.want = "host:port", "a host and a port with no http://, such as temporal.example.com:7233"
	f.valid = func(s string) bool {
		return s == "" || strings.Contains(s, ":///") || isHostPort(s)
	}
	return f
}

type pathField struct{ field[string] }

func path(target *string) value {
	f := text(target)
	f.kind = "path"
	return pathField{f}
}

func (f pathField) settle(dir string) error {
	p := *f.target
	if err := f.field.settle(dir); err != nil || p == "" {
		return err
	}
	// No shell expands ~ in a file, a quoted variable or --flag=~/x.
	if p == "~" || strings.HasPrefix(filepath.ToSlash(p), "~/") {
		home, err := os.UserHomeDir()
		if err != nil {
			return errors.New("there is no home folder for ~: write the path in full")
		}
		p = filepath.Join(home, p[1:])
	}
	if !filepath.IsAbs(p) {
		p = filepath.Join(dir, p)
	}
	var err error
	*f.target, err = filepath.Abs(p)
	return err
}
