package postgres

import (
	_ "embed" // for the query
	"encoding/json"
	"slices"
	"strings"

	"github.com/agenttx-go/agenttx/activities/tools/sqltool/rows"
)

//go:embed catalog.sql
var catalogQuery string

// detail is a table's rows.Table.Detail.
type detail struct {
	Captured bool
	Rechecks []struct{ Name, SQL string }
}

func (t *tx) Table(name string) (*rows.Table, error) {
	found, err := t.Exec(catalogQuery, name)
	if found == nil {
		return nil, err
	}
	var described struct {
		rows.Table
		detail
		Triggers, OnUpdate, OtherTriggers string
		Family                            []string
		KeyNames                          []string
		Attributes                        []struct {
			rows.Column
			Base   uint32
			IsTime bool
		}
		Links []struct {
			rows.Link
			Sides            [2]rows.Side
			FromHere, ToHere bool
		}
	}
	if err := json.Unmarshal([]byte(found[0][0]), &described); err != nil {
		return nil, err
	}
	table, stamps := &described.Table, rows.Stamps(described.Triggers, described.OtherTriggers, described.Family...)
	touched := rows.Stamps(described.OnUpdate, "", described.Family...)
	table.Detail = &described.detail
	for i, column := range described.Attributes {
		column.Touched = column.Stamp || touched[strings.ToLower(column.Name)]
		column.Kind, column.Stamp = kindOf(column.Base), column.Stamp || column.IsTime && stamps[strings.ToLower(column.Name)]
		if slices.Contains(described.KeyNames, column.Name) {
			table.Key, column.Stamp = append(table.Key, i), false
		}
		table.Columns = append(table.Columns, column.Column)
	}
	for _, link := range described.Links {
		link.Child, link.Parent = link.Sides[0], link.Sides[1]
		if link.FromHere {
			table.Parents = append(table.Parents, link.Link)
		}
		if link.ToHere {
			table.Children = append(table.Children, link.Link)
		}
	}
	return table, nil
}
