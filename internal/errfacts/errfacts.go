// Package errfacts states what a Go error is, for the node to judge. It knows
// libraries by the names of their fields and methods, and imports none.
package errfacts

import (
	"context"
	"database/sql/driver"
	"encoding/json"
	"encoding/json/jsontext"
	jsonv2 "encoding/json/v2"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"connectrpc.com/connect"

	"github.com/agenttx-go/agenttx/internal/apitext"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// Facts describes one error and those that it wraps.
type Facts = pb.ReportCallRequest_Facts

const (
	maxErrors    = 32
	maxTextBytes = 2 << 10
)

var sentinels = []struct {
	err  error
	code string
}{
	{context.DeadlineExceeded, "ETIMEDOUT"},
	{context.Canceled, "ABORT_ERR"},
	{io.EOF, "EOF"},
	{io.ErrUnexpectedEOF, "EOF"},
	{net.ErrClosed, "ECONNABORTED"},
	// Drivers are meant to return it only before sending, but lib/pq also does after.
	{driver.ErrBadConn, "ECONNRESET"},
	{syscall.ECONNREFUSED, "ECONNREFUSED"},
	{syscall.ECONNRESET, "ECONNRESET"},
	{syscall.ECONNABORTED, "ECONNABORTED"},
	{syscall.EPIPE, "EPIPE"},
}

// Of describes the error of a function that ran under ctx with these arguments.
func Of(ctx context.Context, err error, args []byte) *Facts {
	if ctx.Err() != nil {
		err = errors.Join(err, ctx.Err())
	}
	walk := walker{room: maxErrors}
	_ = json.Unmarshal(args, &walk.args) // without them, no error is put down to them
	return walk.describe(err)
}

type walker struct {
	room int
	args any
}

func (w *walker) describe(err error) (facts *Facts) {
	w.room--
	facts = &Facts{Types: []string{strings.TrimPrefix(reflect.TypeOf(err).String(), "*")}}
	// The methods of a half-filled error may panic. What was read until then stands.
	defer func() { _ = recover() }()
	facts.Message = apitext.Clip(err.Error(), maxTextBytes)

	var wrapped []error
	switch e := err.(type) { //nolint:errorlint // Each error of the chain is read by itself.
	case interface{ Unwrap() error }:
		wrapped = []error{e.Unwrap()}
	case interface{ Unwrap() []error }:
		wrapped = e.Unwrap()
	case interface{ OrigErr() error }:
		wrapped = []error{e.OrigErr()}
	}
	for _, cause := range wrapped {
		if cause != nil && w.room > 0 {
			facts.Causes = append(facts.Causes, w.describe(cause))
		}
	}
	w.readStandard(err, facts)
	readLibrary(reflect.ValueOf(err), facts)
	return facts
}

//nolint:errorlint // Each error of the chain is read by itself.
func (w *walker) readStandard(err error, facts *Facts) {
	for _, sentinel := range sentinels {
		if err == sentinel.err {
			facts.Codes = append(facts.Codes, sentinel.code)
		}
	}
	switch e := err.(type) {
	case *net.OpError:
		facts.Codes = append(facts.Codes, "net."+e.Op)
	case *connect.Error:
		facts.RpcCode = uint32(e.Code())
	case *json.SyntaxError, *jsontext.SyntacticError:
		facts.InArguments = failsAlike(w.args, facts.Message)
	case interface{ SQLState() string }:
		facts.Sqlstate = apitext.Clip(e.SQLState(), maxTextBytes)
	case interface{ Timeout() bool }:
		// A wrapper only repeats what its cause says, which may be that it was dialling.
		if e.Timeout() && len(facts.Causes) == 0 {
			facts.Codes = append(facts.Codes, "ETIMEDOUT")
		}
	}
}

// failsAlike reports whether parsing some string in value fails with this message.
func failsAlike(value any, message string) bool {
	switch v := value.(type) {
	case string:
		errs := []error{json.Unmarshal([]byte(v), new(any)), jsonv2.Unmarshal([]byte(v), new(any))}
		return slices.ContainsFunc(errs, func(err error) bool { return err != nil && err.Error() == message })
	case []any:
		return slices.ContainsFunc(v, func(item any) bool { return failsAlike(item, message) })
	case map[string]any:
		return failsAlike(slices.Collect(maps.Values(v)), message)
	}
	return false
}

func readLibrary(err reflect.Value, facts *Facts) {
	if code := number(member(member(err, "GRPCStatus"), "Code")); code != 0 {
		facts.RpcCode = uint32(code)
	}
	if code := number(member(err, "Number")); code != 0 {
		facts.Codes = append(facts.Codes, strconv.Itoa(code))
	}
	statuses := []reflect.Value{member(err, "StatusCode"), member(err, "HTTPStatusCode"), member(err, "Status"), member(member(err, "Response"), "StatusCode")}
	if facts.Types[0] == "googleapi.Error" {
		statuses = append(statuses, member(err, "Code"))
	}
	for _, field := range statuses {
		if status := number(field); status >= 200 && status < 600 {
			facts.HttpStatus = uint32(status)
			break
		}
	}
	if field := member(member(err, "Response"), "Header"); field.IsValid() && field.CanInterface() {
		header, _ := reflect.TypeAssert[http.Header](field)
		if pause, unfit := strconv.ParseUint(header.Get("Retry-After"), 10, 31); unfit == nil {
			facts.RetryAfterSecs = uint32(pause)
		}
	}
	switch body := member(err, "Body"); {
	case body.Kind() == reflect.String:
		facts.Body = apitext.Clip(body.String(), maxTextBytes)
	case body.Kind() == reflect.Slice && body.Type().Elem().Kind() == reflect.Uint8:
		facts.Body = apitext.Clip(string(body.Bytes()), maxTextBytes)
	}
}

// member is a getter's result or a field, or the zero Value.
func member(v reflect.Value, name string) reflect.Value {
	if !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil() {
		return reflect.Value{}
	}
	if getter := method(v, name); getter.IsValid() && getter.Type().NumIn() == 0 && getter.Type().NumOut() == 1 {
		return getter.Call(nil)[0]
	}
	v = reflect.Indirect(v)
	if v.Kind() == reflect.Struct {
		return v.FieldByName(name)
	}
	return reflect.Value{}
}

// method spells each name out, since a variable one makes the linker keep every method of the program.
func method(v reflect.Value, name string) reflect.Value {
	switch name {
	case "GRPCStatus":
		return v.MethodByName("GRPCStatus")
	case "Code":
		return v.MethodByName("Code")
	case "StatusCode":
		return v.MethodByName("StatusCode")
	case "HTTPStatusCode":
		return v.MethodByName("HTTPStatusCode")
	}
	return reflect.Value{}
}

func number(v reflect.Value) int {
	switch {
	case v.CanInt():
		return int(v.Int())
	case v.CanUint():
		return int(v.Uint())
	}
	return 0
}
