package mcpserver

import (
	"cmp"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// fieldsOf has a reply's fields under their API names, with enums by their
// short names. Those numbered below 100 are there even when they are zero.
func fieldsOf(reply proto.Message) map[string]any { return messageFields(reply.ProtoReflect(), 100) }

func messageFields(message protoreflect.Message, zerosBelow protoreflect.FieldNumber) map[string]any {
	fields, all := map[string]any{}, message.Descriptor().Fields()
	for i := range all.Len() {
		f := all.Get(i)
		switch value := message.Get(f); {
		case !message.Has(f) && f.Number() >= zerosBelow:
		case f.IsMap():
			entries := map[string]any{}
			for key, entry := range value.Map().Range {
				entries[key.String()] = fieldValue(f.MapValue(), entry)
			}
			fields[f.TextName()] = entries
		case f.IsList():
			items := make([]any, value.List().Len())
			for i := range items {
				items[i] = fieldValue(f, value.List().Get(i))
			}
			fields[f.TextName()] = items
		default:
			fields[f.TextName()] = fieldValue(f, value)
		}
	}
	return fields
}

func fieldValue(f protoreflect.FieldDescriptor, value protoreflect.Value) any {
	switch f.Kind() {
	case protoreflect.MessageKind:
		return messageFields(value.Message(), 0)
	case protoreflect.EnumKind:
		return shortName(f.Enum(), value.Enum())
	}
	return value.Interface()
}

func shortName(enum protoreflect.EnumDescriptor, number protoreflect.EnumNumber) string {
	zero := enum.Values().ByNumber(0)
	value := cmp.Or(enum.Values().ByNumber(number), zero)
	return strings.TrimPrefix(string(value.Name()), strings.TrimSuffix(string(zero.Name()), "UNSPECIFIED"))
}
