// Package lossless tells whether a Go value comes back from its JSON.
package lossless

import (
	"cmp"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"
)

// Check says what of value an undo would not get back from text, which is its JSON.
func Check[T any](value T, text []byte) error {
	var back T
	if err := json.Unmarshal(text, &back); err != nil {
		return fmt.Errorf("the result cannot be read back: %w", err)
	}
	return check(reflect.ValueOf(&value).Elem(), "result")
}

func check(v reflect.Value, path string) error {
	if !v.IsValid() || v.IsZero() || writesItself(v) {
		return nil
	}
	switch v.Kind() {
	case reflect.String:
		if !utf8.ValidString(v.String()) {
			return fmt.Errorf("%s is not UTF-8, and needs to be a []byte", path)
		}
	case reflect.Pointer, reflect.Interface:
		return check(v.Elem(), path)
	case reflect.Slice, reflect.Array, reflect.Map:
		if v.Kind() != reflect.Map && v.Type().Elem().Kind() == reflect.Uint8 {
			return nil
		}
		path += "[]"
		for key, item := range v.Seq2() {
			if err := cmp.Or(check(key, path), check(item, path)); err != nil {
				return err
			}
		}
	case reflect.Struct:
		return checkFields(v, path)
	}
	return nil
}

func checkFields(v reflect.Value, path string) error {
	// A generated message's own fields are only its bookkeeping.
	generated := reflect.PointerTo(v.Type()).Implements(reflect.TypeFor[proto.Message]())
	for field, value := range v.Fields() {
		promoted := field.Anonymous && reflect.Indirect(value).Kind() == reflect.Struct
		if field.Tag.Get("json") != "-" && (field.IsExported() || promoted) {
			if err := check(value, path+"."+field.Name); err != nil {
				return err
			}
		} else if !generated && !value.IsZero() {
			return fmt.Errorf("JSON leaves out %s.%s", path, field.Name)
		}
	}
	return nil
}

// writesItself reports whether v's type decides for itself what is stored.
func writesItself(v reflect.Value) bool {
	t := v.Type()
	if v.CanAddr() && t.Kind() != reflect.Pointer {
		t = reflect.PointerTo(t)
	}
	return t.Implements(reflect.TypeFor[json.Marshaler]()) || t.Implements(reflect.TypeFor[encoding.TextMarshaler]())
}
