package builtin

import (
	"slices"
	"strconv"
	"strings"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/internal/jsonval"
)

func recordTools() []*tools.Tool {
	const (
		tableName = `"pattern":"^[A-Za-z0-9_]{1,128}$"`
		table     = `"table":{"type":"string",` + tableName + `}`
		name      = table + `,"id":{"type":["string","number"]}`
		content   = name + `,"fields":{"type":["object","null"]},"references":{"type":["object","null"],` +
			`"additionalProperties":{"type":["string","null"],` + tableName + `},` +
			`"description":"Maps a field to the table whose id it holds, as in {\"customer_id\": \"customers\"}."}`
		required = `"table","id"`
	)
	return []*tools.Tool{
		privateTool("record.insert", "Add a row to a table. Returns its fields, `id` and `table`; fails if the id is taken or a referenced row is missing.",
			schema(required, content), withRow(recordInsert)),
		privateTool("record.get", "Read a row. Returns its fields and `id`; fails if it is missing.",
			schema(required, name), withRow(recordGet)),
		privateTool("record.update", "Set the given fields of a row and keep the others. Its references stay and are checked again; map one to null to drop it. Returns all its fields, `id` and `table`.",
			schema(required, content), withRow(recordUpdate)),
		privateTool("record.delete", "Delete a row; fails while another row references it. Returns `id`, `table`, and `deleted`, which is false if it was missing.",
			schema(required, name), withRow(recordDelete)),
		privateTool("record.list", "List a table's rows as `items`, ordered by id as text."+pagedOutput,
			schema(`"table"`, table+`,"after":{"type":["string","number","null"]},`+limitProperty), recordList),
	}
}

// rowRequest is a call about one row, which has been looked up.
type rowRequest struct {
	request
	name   rowName
	exists bool
	row    row
}

func withRow(do func(rowRequest) ([]byte, error)) handler {
	return func(r request) ([]byte, error) {
		id, err := r.arg("id").asID()
		if err != nil {
			return nil, err
		}
		name := rowName{r.arg("table").Text(), id}
		stored, exists := r.Data.Get(name.storeKey())
		return do(rowRequest{r, name, exists, decodeRow(stored)})
	}
}

func recordInsert(r rowRequest) ([]byte, error) {
	id := r.arg("id")
	if r.exists {
		return nil, id.refuse(hints.UniqueViolation, "A row with id %s already exists in %s. Use another id, or change the row with record.update.", id, r.arg("table"))
	}
	r.row.fields = jsonval.Parse(jsonval.Object("id", id.Raw()))
	return r.save()
}

func recordGet(r rowRequest) ([]byte, error) {
	if !r.exists {
		return nil, r.missing()
	}
	return []byte(r.row.fields.Raw()), nil
}

func recordUpdate(r rowRequest) ([]byte, error) {
	if !r.exists {
		return nil, r.missing()
	}
	if err := r.unlink(); err != nil {
		return nil, err
	}
	return r.save()
}

func recordDelete(r rowRequest) ([]byte, error) {
	id := r.arg("id")
	if r.exists {
		if other, found := r.referrer(); found {
			return nil, id.refuse(hints.ForeignKeyViolation, "Row %s is still referenced by row %s of %s. Delete or update that row first.", id, shown(other.id), shown(other.table))
		}
		if err := r.unlink(); err != nil {
			return nil, err
		}
		r.Data.Delete(r.name.storeKey())
	}
	return jsonval.Object("id", id.Raw(), "table", r.arg("table").Raw(), "deleted", strconv.FormatBool(r.exists)), nil
}

// referrer finds a row that references this one. The row has the last word, since the index
// also shows another transaction's commit of a row that this one has written differently.
func (r rowRequest) referrer() (other rowName, found bool) {
	r.Data.Scan(r.name.referrers(), "", func(key string, _ []byte) bool {
		other.table, other.id, _ = strings.Cut(strings.TrimPrefix(key, r.name.referrers()), "/")
		stored, _ := r.Data.Get(other.storeKey())
		links, _ := decodeRow(stored).links() // they were checked when it was saved
		found = slices.ContainsFunc(links, func(l link) bool { return l.target == r.name })
		return !found
	})
	return other, found
}

func recordList(r request) (_ []byte, err error) {
	table := rowName{table: r.arg("table").Text()}
	start := table
	if after := r.arg("after"); !after.IsNull() && after.Text() != "" {
		if start.id, err = after.asID(); err != nil {
			return nil, err
		}
	}
	page := newPage(r)
	r.Data.Scan(table.storeKey(), start.storeKey(), func(_ string, stored []byte) bool {
		fields := decodeRow(stored).fields
		return page.add("id", fields.Get("id").Raw(), []byte(fields.Raw()))
	})
	return page.output(), nil
}

func (r rowRequest) missing() error {
	id := r.arg("id")
	return id.refuse(hints.MissingRecord, "No row with id %s exists in %s. Insert it first, or correct the id.", id, r.arg("table"))
}

// save lays the call's fields and references over the row, and stores it.
func (r rowRequest) save() ([]byte, error) {
	given := r.arg("fields").Value
	if id := (argument{"id", given.Get("id")}); id.Value != nil {
		if text, _ := id.asID(); text != r.name.id {
			return nil, id.refuse(hints.InvalidValue, "The id in 'fields', %s, is not the row's id, %s. Remove it or give that field another name.", id, r.arg("id"))
		}
	}
	fields := overlay(r.row.fields, given)
	fields[0].Value = r.row.fields.Get("id") // an id keeps the form that it was inserted in
	references := slices.DeleteFunc(overlay(r.row.references, r.arg("references").Value), jsonval.Member.IsNull)
	saved := row{object(fields), object(references)}
	if err := r.link(saved); err != nil {
		return nil, err
	}
	r.Data.Put(r.name.storeKey(), saved.encode())
	table := jsonval.Parse(jsonval.Object("table", r.arg("table").Raw()))
	return []byte(object(overlay(saved.fields, table)).Raw()), nil
}

// link reads each referenced row and writes a key that its deletion scans for.
// So of two transactions that reference and delete one row, only the first commits.
func (r rowRequest) link(saved row) error {
	links, err := saved.links()
	if err != nil {
		return err
	}
	for _, link := range links {
		if link.target == r.name {
			continue
		}
		if _, found := r.Data.Get(link.target.storeKey()); !found {
			return &refusal{hints.ForeignKey(link.field.name, link.target.table, link.field.Text())}
		}
		r.Data.Put(r.name.referrerKey(link.target), []byte("1"))
	}
	return nil
}

func (r rowRequest) unlink() error {
	links, err := r.row.links()
	for _, link := range links {
		r.Data.Delete(r.name.referrerKey(link.target))
	}
	return err
}
