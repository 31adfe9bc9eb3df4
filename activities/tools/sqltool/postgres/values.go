package postgres

import (
	"encoding/hex"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/agenttx-go/agenttx/activities/tools/sqltool/rows"
	"github.com/agenttx-go/agenttx/internal/jsonval"
)

// Every value travels as PostgreSQL's own text, which is exact for any type.

func kindOf(oid uint32) rows.Kind {
	switch oid {
	case pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.OIDOID, pgtype.Float4OID, pgtype.Float8OID, pgtype.NumericOID:
		return rows.Number
	case pgtype.BoolOID:
		return rows.Bool
	case pgtype.JSONOID, pgtype.JSONBOID:
		return rows.JSON
	case pgtype.ByteaOID:
		return rows.Bytes
	}
	return rows.Text
}

// appendText adds a value to a row. nil is NULL.
func appendText(row []byte, kind rows.Kind, text []byte) []byte {
	switch {
	case text == nil:
		kind = 0
	case kind == rows.Bytes:
		decoded, err := hex.AppendDecode(nil, text[min(len(`\x`), len(text)):])
		if err != nil {
			return rows.AppendValue(row, rows.Text, text) // the statement has chosen another bytea_output
		}
		text = decoded
	}
	return rows.AppendValue(row, kind, text)
}

func textOf(value rows.Value) string {
	if value.Kind() == rows.Bytes {
		return `\x` + hex.EncodeToString([]byte(value.Data()))
	}
	return value.Data()
}

// parseRecord reads a row's text, such as (1,"a ""b""",), and reports whether it has these columns.
func parseRecord(text []byte, columns []rows.Column) (_ rows.Row, ok bool) {
	if text == nil {
		return "", true
	}
	row, field := make([]byte, 0, 256), make([]byte, 0, 64)
	at := 1
	for _, column := range columns {
		start, quoted := at, false
		for field = field[:0]; at < len(text) && (quoted || text[at] != ',' && text[at] != ')'); at++ {
			switch doubled := at+1 < len(text) && text[at+1] == text[at]; {
			case quoted && doubled && (text[at] == '"' || text[at] == '\\'):
				at++
			case text[at] == '"':
				quoted = !quoted
				continue
			}
			field = append(field, text[at])
		}
		if at == start {
			row = appendText(row, 0, nil)
		} else {
			row = appendText(row, column.Kind, field)
		}
		at++
	}
	return rows.Row(row), at == len(text) && text[at-1] == ')'
}

var arrayEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

func appendElement(array []byte, text string) []byte {
	return append(append(append(array, '"'), arrayEscapes.Replace(text)...), '"')
}

// arrayOf writes a text[].
func arrayOf(length int, element func(int) rows.Value) []byte {
	array := []byte{'{'}
	for i := range length {
		if i > 0 {
			array = append(array, ',')
		}
		if value := element(i); value == "" {
			array = append(array, "NULL"...)
		} else {
			array = appendElement(array, textOf(value))
		}
	}
	return append(array, '}')
}

// paramText is a parameter as its type reads it. nil is NULL.
func paramText(param *jsonval.Value, oid uint32) []byte {
	data, isBytes := rows.BytesOf(param)
	switch kind := kindOf(oid); {
	case param.IsNull():
		return nil
	case kind == rows.JSON && param.IsString() && !jsonval.Valid(param.Text()):
		return []byte(param.Raw())
	case kind == rows.Bytes && !isBytes:
		data = []byte(param.Text())
		fallthrough
	case kind == rows.Bytes:
		return []byte(textOf(rows.Bytes.Of(string(data))))
	case !param.IsList() || kind == rows.JSON || oid == pgtype.TextOID || oid == pgtype.VarcharOID:
		return append([]byte{}, param.Text()...)
	}
	array := []byte{'{'}
	for i, member := range param.Members() {
		if i > 0 {
			array = append(array, ',')
		}
		switch {
		case member.IsNull():
			array = append(array, "NULL"...)
		case member.IsList():
			array = append(array, paramText(member.Value, oid)...)
		case oid == pgtype.ByteaArrayOID:
			array = appendElement(array, string(paramText(member.Value, pgtype.ByteaOID)))
		default:
			array = appendElement(array, member.Text())
		}
	}
	return append(array, '}')
}

// outputJSON gives an array of a built-in type as a list, unless it has several dimensions.
func outputJSON(types *pgtype.Map, oid uint32, text []byte) string {
	show := func(oid uint32, text []byte) string {
		return rows.Row(appendText(nil, kindOf(oid), text)).Values()[0].JSON()
	}
	known, _ := types.TypeForOID(oid)
	if known == nil || text == nil {
		return show(oid, text)
	}
	codec, isArray := known.Codec.(*pgtype.ArrayCodec)
	var array pgtype.Array[*string]
	if !isArray || oid == pgtype.BoxArrayOID || types.Scan(pgtype.TextArrayOID, pgtype.TextFormatCode, text, &array) != nil || len(array.Dims) > 1 {
		return show(oid, text)
	}
	elements := make([]string, len(array.Elements))
	for i, element := range array.Elements {
		elements[i] = "null"
		if element != nil {
			elements[i] = show(codec.ElementType.OID, append([]byte{}, *element...))
		}
	}
	return "[" + strings.Join(elements, ",") + "]"
}
