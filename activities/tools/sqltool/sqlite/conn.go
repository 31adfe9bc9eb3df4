package sqlite

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"strings"
	"sync"
	"unsafe"

	"modernc.org/libc"
	lib "modernc.org/sqlite/lib"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/tools/sqltool/rows"
	"github.com/agenttx-go/agenttx/internal/lazy"
)

// This file calls SQLite's C interface. The database/sql driver would rewrite
// dates, cut texts at a NUL, run several statements, and always fire triggers.

// conn is a connection, used by one goroutine at a time.
type conn struct {
	tls *libc.TLS
	db  uintptr
	// out is room for the pointers that a call returns.
	out uintptr
	ctx context.Context

	catalog catalog
	capture *capture
}

// conns finds a callback's connection by its handle.
var conns sync.Map

func connOf(db uintptr) *conn {
	found, _ := conns.Load(db)
	return found.(*conn)
}

// callback is how translated C takes a function, which must be a top-level one.
func callback[F any](function F) uintptr { return *(*uintptr)(unsafe.Pointer(&function)) }

func open(ctx context.Context, path string, setUp string) (*conn, error) {
	const busyMillis, opsBetweenChecks = 2000, 5000
	c := &conn{tls: libc.NewTLS(), ctx: ctx}
	c.out = c.tls.Alloc(16)
	code := c.with(path, func(name uintptr) int32 {
		return lib.Xsqlite3_open_v2(c.tls, name, c.out, lib.SQLITE_OPEN_READWRITE|lib.SQLITE_OPEN_NOMUTEX|lib.SQLITE_OPEN_EXRESCODE, 0)
	})
	c.db = libc.AtomicLoadPUintptr(c.out)
	if code != lib.SQLITE_OK {
		c.close()
		return nil, rows.Refuse(hints.FileNotFound, "", "The database's file is missing or cannot be opened. Ask a person to check its url in the tools file.")
	}
	conns.Store(c.db, c)
	lib.Xsqlite3_busy_timeout(c.tls, c.db, busyMillis)
	lib.Xsqlite3_progress_handler(c.tls, c.db, opsBetweenChecks, callback(interrupted), c.db)
	lib.Xsqlite3_limit(c.tls, c.db, lib.SQLITE_LIMIT_LENGTH, rows.MaxCapturedBytes+rows.MaxCapturedBytes/4)
	c.configure(lib.SQLITE_DBCONFIG_DEFENSIVE, true)
	if _, err := c.exec(setUp); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func interrupted(_ *libc.TLS, db uintptr) int32 { return libc.Bool32(connOf(db).ctx.Err() != nil) }

// hasMoved reports that another file has taken the database's name.
func (c *conn) hasMoved() bool {
	libc.AtomicStorePUintptr(c.out, 0)
	return lib.Xsqlite3_file_control(c.tls, c.db, 0, lib.SQLITE_FCNTL_HAS_MOVED, c.out) == lib.SQLITE_OK && libc.AtomicLoadPUintptr(c.out) != 0
}

func (c *conn) close() {
	conns.Delete(c.db)
	lib.Xsqlite3_close_v2(c.tls, c.db)
	c.tls.Free(16)
	c.tls.Close()
}

func (c *conn) configure(option int32, on bool) {
	lib.Xsqlite3_db_config(c.tls, c.db, option, libc.VaList(c.out, libc.Bool32(on), uintptr(0)))
}

// with lends a text to a call as a C string.
func (c *conn) with(text string, call func(uintptr) int32) int32 {
	copied, err := libc.CString(text)
	if err != nil {
		return lib.SQLITE_NOMEM
	}
	defer libc.Xfree(c.tls, copied)
	return call(copied)
}

func (c *conn) failure(code int32) error {
	switch code {
	case lib.SQLITE_OK, lib.SQLITE_ROW, lib.SQLITE_DONE:
		return nil
	case lib.SQLITE_INTERRUPT:
		return context.DeadlineExceeded
	}
	return &rows.Error{
		Text:      "SQLite: " + libc.GoString(lib.Xsqlite3_errmsg(c.tls, c.db)),
		Passing:   code&0xff == lib.SQLITE_BUSY,
		Duplicate: code == lib.SQLITE_CONSTRAINT_UNIQUE || code == lib.SQLITE_CONSTRAINT_PRIMARYKEY || code == lib.SQLITE_CONSTRAINT_ROWID,
	}
}

type statement struct {
	*conn
	handle uintptr
	// row is reused from one row to the next.
	row []byte
}

func (c *conn) prepare(sql string) (*statement, error) {
	rest := ""
	code := c.with(sql, func(text uintptr) int32 {
		code := lib.Xsqlite3_prepare_v2(c.tls, c.db, text, -1, c.out, c.out+8)
		if code == lib.SQLITE_OK {
			rest = sql[libc.AtomicLoadPUintptr(c.out+8)-text:]
		}
		return code
	})
	s := &statement{conn: c, handle: libc.AtomicLoadPUintptr(c.out)}
	if err := c.failure(code); err != nil {
		return nil, err
	}
	// The rest is not prepared to find out, since a pragma acts then.
	for rest = dialect.SkipBlanks(rest); strings.HasPrefix(rest, ";"); {
		rest = dialect.SkipBlanks(rest[1:])
	}
	if rest != "" {
		s.finalize()
		return nil, rows.ErrSeveral
	}
	return s, nil
}

// prepareStrictly keeps SQLite from taking a misspelt "column" for text. Old triggers and views may still count on that.
func (c *conn) prepareStrictly(sql string) (*statement, error) {
	c.configure(lib.SQLITE_DBCONFIG_DQS_DML, false)
	s, err := c.prepare(sql)
	c.configure(lib.SQLITE_DBCONFIG_DQS_DML, true)
	if err != nil {
		if word := quotedWord().FindString(err.Error()); !strings.Contains(sql, word) {
			return c.prepare(sql)
		}
	}
	return s, err
}

var quotedWord = lazy.Regexp(`(?s)".*"`)

func (s *statement) finalize() { lib.Xsqlite3_finalize(s.tls, s.handle) }

func (s *statement) bind(place int32, value rows.Value) int32 {
	const copyIt = ^uintptr(0) // SQLITE_TRANSIENT
	switch data := value.Data(); value.Kind() {
	case 0:
		return lib.Xsqlite3_bind_null(s.tls, s.handle, place)
	case rows.Number:
		if !strings.ContainsAny(data, ".eE") {
			whole, _ := strconv.ParseInt(data, 10, 64)
			return lib.Xsqlite3_bind_int64(s.tls, s.handle, place, whole)
		}
		fraction, _ := strconv.ParseFloat(data, 64) // out of range is how infinity is written
		return lib.Xsqlite3_bind_double(s.tls, s.handle, place, fraction)
	case rows.Bytes:
		return s.with(data, func(at uintptr) int32 {
			return lib.Xsqlite3_bind_blob(s.tls, s.handle, place, at, int32(len(data)), copyIt)
		})
	default:
		return s.with(data, func(at uintptr) int32 {
			return lib.Xsqlite3_bind_text(s.tls, s.handle, place, at, int32(len(data)), copyIt)
		})
	}
}

// run binds values, and gives each row to `each` until that returns false.
func (s *statement) run(values []rows.Value, each func([]rows.Value) bool) error {
	defer lib.Xsqlite3_reset(s.tls, s.handle)
	for i, value := range values {
		if err := s.failure(s.bind(int32(i+1), value)); err != nil {
			return err
		}
	}
	for {
		if code := lib.Xsqlite3_step(s.tls, s.handle); code != lib.SQLITE_ROW {
			return s.failure(code)
		}
		s.row = s.row[:0]
		for i := range lib.Xsqlite3_column_count(s.tls, s.handle) {
			s.row = s.appendValue(s.row, lib.Xsqlite3_column_value(s.tls, s.handle, i), false)
		}
		if !each(rows.Row(s.row).Values()) {
			return nil
		}
	}
}

// appendValue writes a float so that it differs from an integer. isReal is for a column that stores whole floats as integers.
func (c *conn) appendValue(row []byte, value uintptr, isReal bool) []byte {
	var digits [32]byte
	switch kind := lib.Xsqlite3_value_type(c.tls, value); {
	case kind == lib.SQLITE_NULL:
		return rows.AppendValue(row, 0, "")
	case kind == lib.SQLITE_INTEGER && !isReal:
		return rows.AppendValue(row, rows.Number, strconv.AppendInt(digits[:0], lib.Xsqlite3_value_int64(c.tls, value), 10))
	case kind == lib.SQLITE_INTEGER || kind == lib.SQLITE_FLOAT:
		return rows.AppendValue(row, rows.Number, floatText(lib.Xsqlite3_value_double(c.tls, value)))
	case kind == lib.SQLITE_TEXT:
		text := lib.Xsqlite3_value_text(c.tls, value)
		return rows.AppendValue(row, rows.Text, libc.GoBytes(text, int(lib.Xsqlite3_value_bytes(c.tls, value))))
	default:
		blob := lib.Xsqlite3_value_blob(c.tls, value)
		return rows.AppendValue(row, rows.Bytes, libc.GoBytes(blob, int(lib.Xsqlite3_value_bytes(c.tls, value))))
	}
}

func floatText(f float64) string {
	switch size := math.Abs(f); {
	case math.IsInf(f, 0):
		return fmt.Sprintf("%.0fe999", math.Copysign(9, f))
	case size >= 1e15 || size != 0 && size < 1e-6:
		return strconv.FormatFloat(f, 'e', -1, 64)
	case f == math.Trunc(f):
		return strconv.FormatFloat(f, 'f', -1, 64) + ".0"
	}
	return strconv.FormatFloat(f, 'f', -1, 64)
}

// exec runs one of our own statements, and returns the data of its rows.
func (c *conn) exec(sql string, args ...any) (found [][]string, err error) {
	if args != nil {
		sql = strings.ReplaceAll(sql, "$", "?")
	}
	s, err := c.prepare(sql)
	if err != nil {
		return nil, err
	}
	defer s.finalize()
	values := make([]rows.Value, len(args))
	for i, arg := range args {
		switch arg := arg.(type) {
		case string:
			values[i] = rows.Text.Of(arg)
		case []byte:
			values[i] = rows.Bytes.Of(string(arg))
		default:
			values[i] = rows.Number.Of(fmt.Sprint(arg))
		}
	}
	err = s.run(values, func(row []rows.Value) bool {
		data := make([]string, len(row))
		for i, value := range row {
			data[i] = value.Data()
		}
		found = append(found, data)
		return true
	})
	return found, err
}
