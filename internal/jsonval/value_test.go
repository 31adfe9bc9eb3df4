package jsonval

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

func TestGetKeepsTheText(t *testing.T) {
	doc := Parse(` {"n": 9007199254740993, "a.b": {"*": [1.50, "x\u0041"]}, "": null} `)
	require.Equal(t, "9007199254740993", doc.Get("n").Text())
	require.Equal(t, "1.50", doc.Get("a.b", "*", "0").Raw())
	require.Equal(t, `"x\u0041"`, doc.Get("a.b", "*", "1").Raw())
	require.Equal(t, "xA", doc.Get("a.b", "*", "1").Text())
	require.Equal(t, "null", doc.Get("").Raw())
	for _, path := range [][]string{{"a"}, {"n", "0"}, {"a.b", "*", "2"}, {"a.b", "*", "-1"}, {"a.b", "*", "01"}, {"a.b", "*", "#"}, {"x", "y"}} {
		require.Nil(t, doc.Get(path...), "%q", path)
	}
}

func TestAbsentValue(t *testing.T) {
	absent := Parse("")
	require.Nil(t, absent)
	require.True(t, absent.IsNull())
	require.Empty(t, absent.Text())
	require.Empty(t, absent.Members())
	for range absent.Walk() {
		t.Fatal("there is nothing to visit")
	}
}

func TestWalk(t *testing.T) {
	var visited []string
	for node := range Parse(`{"ids":[1,{"b":2}],"stop":3,"never":4}`).Walk() {
		visited = append(visited, strings.Join(node.Path, ".")+" as "+node.Name)
		if node.Name == "stop" {
			break
		}
	}
	require.Equal(t, []string{" as ", "ids as ids", "ids.0 as ids", "ids.1 as ids", "ids.1.b as b", "stop as stop"}, visited)
}

func TestDepth(t *testing.T) {
	nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	require.False(t, TooDeep(nested(MaxDepth)))
	require.True(t, TooDeep(nested(MaxDepth+1)))
	require.False(t, TooDeep(`["\"`+nested(500)+`"]`))
	require.True(t, TooDeep(`["\\",`+nested(MaxDepth)+`]`))

	for _, depth := range []int{10_000, 10_001} {
		require.Equal(t, json.Valid([]byte(nested(depth))), Valid(nested(depth)), depth)
	}

	visited := 0
	for range Parse(nested(5 * MaxDepth)).Walk() {
		visited++
	}
	require.Equal(t, MaxDepth+1, visited)
}

func TestRepeatedName(t *testing.T) {
	var many strings.Builder
	for i := range 40 {
		fmt.Fprintf(&many, `"k%d":0,`, i)
	}
	for text, want := range map[string]string{
		`{"a":1,"b":{"a":1},"A":1}`:       "",
		`{"a":1,"\u0061":1}`:              "a",
		`[{"x":{"b":1,"b":2}}]`:           "b",
		`{` + many.String() + `"k7":1}`:   "k7",
		`{` + many.String() + `"last":1}`: "",
	} {
		name, found := Parse(text).RepeatedName()
		require.Equal(t, want, name, text)
		require.Equal(t, want != "", found, text)
	}
}

func TestWritingLeavesHTMLAlone(t *testing.T) {
	require.Equal(t, `{"<a>":"b&\"c\n","n":1.0}`, string(Object("<a>", Quote("b&\"c\n"), "n", "1.0")))
	require.Equal(t, `{}`, string(Object()))
}

// plain is v in the form that encoding/json decodes to.
func plain(v *Value) any {
	switch {
	case v.IsObject():
		object := map[string]any{}
		for _, m := range v.Members() {
			object[m.Name] = plain(v.Get(m.Name))
		}
		return object
	case v.IsList():
		list := []any{}
		for _, m := range v.Members() {
			list = append(list, plain(v.Get(m.Name)))
		}
		return list
	case v.IsString():
		return v.Text()
	case v.IsNumber():
		return json.Number(v.Raw())
	case v.IsNull():
		return nil
	}
	return v.Raw() == "true"
}

func decode(t *testing.T, text string) (value any) {
	decoder := json.NewDecoder(bytes.NewReader([]byte(text)))
	decoder.UseNumber()
	require.NoError(t, decoder.Decode(&value))
	return value
}

// A schema is checked on what encoding/json reads, so a tool must read the same.
func FuzzAgreesWithEncodingJSON(f *testing.F) {
	for _, seed := range []string{
		`{"a":[1,-0.0,1E+400,{"b":null}],"a":true}`, " [ 1 ,\r\n\t[ ] , { } ] ", `"\\\"\/\b\f\u0000"`, "12 ", "false\n",
		`"\ud83d\ude00"`, `"\ud83d"`, `"\ud83d\u0041"`, `{"\udc00\ud83d\ude00":"\uD83D\u00e9"}`, `{"a\\":"]}\\","b":["\\"]}`,
		`"`, `{"a`, `{"a":`, `{1:2,]`, `[1,]`, `[01]`, `-`, `1.`, `"\x"`, `{}x`, "\v1", "\"\u2028\x7f\xff\"",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		require.Equal(t, json.Valid([]byte(text)), Valid(text))
		require.Equal(t, text, MapScalars(text, func(raw string) string { return raw }))
		var want bytes.Buffer
		compact, err := Compact(text)
		require.Equal(t, json.Compact(&want, []byte(text)), err)
		require.Equal(t, want.String(), string(compact))
		quoted, _ := Marshal(text)
		require.Equal(t, string(quoted), Quote(text))
		for node := range Parse(text).Walk() { // It must not panic on any text.
			node.Get(node.Text()).RepeatedName()
		}
		if TooDeep(text) || !json.Valid([]byte(text)) || !utf8.ValidString(text) {
			return
		}
		value := Parse(text)
		require.Equal(t, decode(t, text), plain(value))
		require.Equal(t, strings.TrimSpace(text), value.Raw())
		for node := range value.Walk() {
			require.True(t, json.Valid([]byte(node.Raw())), node.Raw())
		}
		require.Equal(t, text, Parse(Quote(text)).Text())
	})
}
