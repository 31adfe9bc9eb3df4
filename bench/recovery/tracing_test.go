package main

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// traced is a plan whose last step fails, and the step that should be blamed, or 0.
type traced struct {
	cause uint32
	calls []call
}

func blames(cause uint32, calls ...call) traced { return traced{cause, calls} }

func (w *world) requireTraces(t *testing.T, cases map[string]traced) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			s := w.begin(t, rewinding)
			reply := s.run(c.calls...)
			require.Equal(t, int(c.cause), int(reply.CauseStep), reply.Message)
			if c.cause == 0 {
				requireMove(t, reply, backtrack, len(c.calls)-1)
			} else {
				requireMove(t, reply, jump, int(c.cause))
			}
			require.NoError(t, s.tx.Rollback(t.Context(), "done"))
		})
	}
}

func TestTheSuspect(t *testing.T) {
	w := start(t)
	first, second := put("a", "cus-1"), put("b", "cus-2")
	const one, two = "${steps.1.value}", "${steps.2.value}"
	after := func(cause uint32, last call) traced { return blames(cause, first, second, filler, last) }
	w.requireTraces(t, map[string]traced{
		"has the key":                  after(2, w.rejects("payee", object{"a": one, "payee": two})),
		"at any depth":                 after(2, w.rejects("payee", object{"a": one, "lines": []any{object{"to": object{"payee": two}}}})),
		"in camel case":                after(2, w.rejects("payee_id", object{"a": one, "payeeId": two})),
		"in snake case":                after(2, w.rejects("payeeID", object{"a": one, "payee_id": two})),
		"in upper case":                after(2, w.rejects("payee", object{"a": one, "PAYEE": two})),
		"is only quoted":               after(2, w.refuses("cus-2 is closed", object{"a": one, "b": two})),
		"is quoted whole":              after(0, w.refuses("cus-21 is closed", object{"a": one, "b": two})),
		"is a quoted number":           blames(1, put("a", 7), second, filler, w.refuses(`customer "7" is closed`, object{"a": two, "b": one})),
		"is a reference within a text": after(2, w.refuses("cus-2 is closed", object{"query": "pay " + one + " and " + two})),
		"the key goes before a quote": after(2, w.asking(object{"a": one, "payee": two},
			answer{http.StatusUnprocessableEntity, object{"title": "cannot pay for cus-1", "errors": []any{object{"pointer": "#/payee", "detail": "is not valid"}}}})),
		"of several, the quoted one": after(2, w.refuses(`Key (payee)=(cus-2) is not present in table "payees".`,
			object{"a": object{"payee": one}, "b": object{"payee": "cus-2"}})),
		"then one with a reference":        after(2, w.rejects("payee", object{"a": object{"payee": "cus-1"}, "b": object{"payee": two}})),
		"then the first":                   after(2, w.rejects("payee", object{"a": object{"payee": two}, "b": object{"payee": one}})),
		"none, if the error names nothing": after(0, w.refuses("the desk is closed", object{"a": one})),
		"a missing path blames its step":   after(1, put("c", "${steps.1.nothing}")),
	})
}

func TestReferencesAndCopies(t *testing.T) {
	w := start(t)
	copies := func(cause uint32, output object, name string, value any) traced {
		return blames(cause, w.yields(output), filler, filler, w.rejects(name, object{name: value}))
	}
	var many []any
	for i := range 1000 {
		many = append(many, object{"id": i})
	}
	w.requireTraces(t, map[string]traced{
		"a reference":                 blames(1, put("a", 7), filler, invoice("${steps.1.value}")),
		"a chain of references":       blames(1, put("a", 7), put("b", "${steps.1.value}"), put("c", "${steps.2.value}"), invoice("${steps.3.value}")),
		"a reference to an object":    blames(1, put("a", 7), put("b", object{"payee": "${steps.1.value}"}), w.rejects("payee", object{"to": "${steps.2.value}"})),
		"a reference to null":         blames(1, put("a", nil), filler, invoice("${steps.1.value}")),
		"a reference before a copy":   blames(1, put("a", "cus-1"), put("b", "cus-1"), filler, invoice("${steps.1.value}")),
		"a copy with the same name":   copies(1, object{"order": object{"seat": 7}}, "seat", 7),
		"a copy in another case":      copies(1, object{"seatNumber": 7}, "seat_number", 7),
		"a copy with a longer name":   copies(1, object{"id": 7}, "customer_id", 7),
		"a copy of a word":            copies(1, object{"region": "north"}, "region", "north"),
		"a copy out of a long list":   copies(1, object{"rows": many}, "customer_id", 987),
		"a distinctive copy, renamed": copies(1, object{"code": "ab-12"}, "payee", "ab-12"),
		"the latest copy":             blames(2, w.yields(object{"id": 7}), w.yields(object{"customer_id": 7}), filler, invoice(7)),
		"not a shorter name":          copies(0, object{"customer_id": 7}, "id", 7),
		"not a name's last letters":   copies(0, object{"id": 7}, "paid", 7),
		"not another name":            copies(0, object{"count": 7}, "customer_id", 7),
		"not a general name":          copies(0, object{"value": 7}, "value", 7),
		"not a short text, renamed":   copies(0, object{"code": "ab12"}, "payee", "ab12"),
		"not letters only, renamed":   copies(0, object{"code": "abcdef"}, "payee", "abcdef"),
		"not digits only, renamed":    copies(0, object{"code": "123456"}, "payee", "123456"),
		"not words, renamed":          copies(0, object{"code": "room 12"}, "payee", "room 12"),
		"not a boolean":               copies(0, object{"paid": true}, "paid", true),
		"not null":                    copies(0, object{"paid": nil}, "paid", nil),
		"not an empty string":         copies(0, object{"paid": ""}, "paid", ""),
		"not a number one digit off":  copies(0, object{"id": 9007199254740993}, "id", 9007199254740992),
		"through a service":           blames(1, put("a", 7), w.answers(object{"owner": 7}, object{"user": "${steps.1.value}"}), filler, invoice("${steps.2.owner}")),
		"not through a new value":     blames(2, put("a", 7), w.answers(object{"owner": 8}, object{"owner": "${steps.1.value}"}), filler, invoice("${steps.2.owner}")),
	})

	t.Run("not from a step that was undone", func(t *testing.T) {
		s := w.begin(t)
		s.run(filler, put("a", "cus-1"))
		require.NoError(t, s.tx.RollbackTo(t.Context(), 2, "changed my mind"))
		s.next = 2
		require.Zero(t, s.run(filler, filler, invoice("cus-1")).CauseStep)
	})
}

func TestReadsGoBackToWrites(t *testing.T) {
	w := start(t)
	committed := w.begin(t)
	committed.run(put("shared/old", 7))
	_, err := committed.tx.Commit(t.Context())
	require.NoError(t, err)

	row := object{"table": "orders", "id": "a"}
	update := func(fields object) call {
		return call{"record.update", object{"table": "orders", "id": "a", "fields": fields}}
	}
	write := func(contents string) call { return call{"fs.write", object{"path": "note", "contents": contents}} }
	read := call{"fs.read", object{"path": "./note"}}
	w.requireTraces(t, map[string]traced{
		"a key":               blames(1, put("a", 7), put("b", 7), get("a"), invoice("${steps.3.value}")),
		"its latest write":    blames(2, put("a", 7), put("a", 7), get("a"), invoice("${steps.3.value}")),
		"and on from there":   blames(1, w.yields(object{"id": 7}), put("a", "${steps.1.id}"), get("a"), invoice("${steps.3.value}")),
		"not another's write": blames(2, put("a", 7), get("shared/old"), filler, invoice("${steps.2.value}")),
		"a record":            blames(1, insert("orders", "a", object{"customer_id": 7}), filler, call{"record.get", row}, invoice(7)),
		"past an update of another field": blames(1, insert("orders", "a", object{"customer_id": 7}), update(object{"quantity": 7}),
			call{"record.get", row}, invoice("${steps.3.customer_id}")),
		"an update":         blames(2, insert("orders", "a", object{"customer_id": 6}), update(object{"customer_id": 7}), call{"record.get", row}, invoice(7)),
		"an item of a list": blames(2, put("row/a", 7), put("row/b", 7), call{"kv.list", object{"prefix": "row/"}}, invoice("${steps.3.items.1.value}")),
		"a row of a list": blames(1, insert("orders", "a", object{"customer_id": 7}), insert("orders", "b", object{"customer_id": 8}),
			call{"record.list", object{"table": "orders"}}, invoice(7)),
		"not another's item":   blames(2, put("shared/new", 7), call{"kv.list", object{"prefix": "shared/"}}, filler, invoice("${steps.2.items.1.value}")),
		"a file":               blames(1, write("acme"), filler, read, invoice("${steps.3.contents}")),
		"an id within a file":  blames(1, write("customer: cus-1\n"), filler, read, invoice("cus-1")),
		"and on from the file": blames(1, put("a", "cus-1"), put("b", "Ada"), write("${steps.2.value} is cus-1."), read, invoice("cus-1")),
		"a reference in a file": blames(2, put("b", "Ada"), put("a", "cus-1"), write("${steps.1.value} is ${steps.2.value}."), read,
			w.rejects("payee", object{"payee": "cus-1"})),
		"past an edit of another part": blames(1, write("draft for cus-1"), call{"fs.edit", object{"path": "note", "old": "draft", "new": "bill"}}, read, invoice("cus-1")),
	})
}

func TestTheReplyAndInspectSayWhy(t *testing.T) {
	s := start(t).begin(t)
	reply := s.run(filler, put("customer", 7), filler, filler, filler, get("customer"), invoice("${steps.6.value}"))
	const why = `customer_id came from step 6 (kv.get "customer"), which read what step 2 (kv.put "customer") wrote`
	require.Equal(t, `Step 7 (record.insert) failed. Hint: Foreign key constraint failed for 'customer_id'. Ensure target customer exists before step execution.
Cause: `+why+`.
Steps 2 (kv.put "customer") to 6 (kv.get "customer") were undone, and their results no longer hold.
Next: send a corrected step 2. Set replay to have steps 3 to 7 run again after it. A write without replay ends that offer.`, reply.Message)
	require.Len(t, reply.Undone, 5)
	story := s.story()
	require.Equal(t, why, story.Steps[6].Failure.Why)
	require.EqualValues(t, 2, story.Steps[6].Failure.CauseStep)
	require.Equal(t, why, story.Decisions[0].Reason)

	chain := []call{put("a", "cus-1")}
	for step := 2; step < 9; step++ {
		chain = append(chain, put("a", fmt.Sprintf("${steps.%d.value}", step)))
	}
	require.Contains(t, s.run(append(chain, invoice("cus-1"))...).Message, strings.ReplaceAll(
		"A guess at the cause: customer_id may have been copied from step 9 *, which got it from step 8 *, "+
			"which got it from step 7 *, which got it from step 6 *, and so on back to step 2 *.\n", "*", `(kv.put "a")`))
}

func TestOnlyANamedArgumentAndSureLinksAreProof(t *testing.T) {
	w := start(t)
	first, second := put("a", "cus-1"), put("b", "cus-2")
	const one, two = "${steps.1.value}", "${steps.2.value}"
	for name, c := range map[string]struct {
		guess bool
		calls []call
	}{
		"a reference":              {false, []call{first, invoice(one)}},
		"a read":                   {false, []call{put("a", 7), get("a"), invoice(two)}},
		"a read of a record":       {false, []call{insert("orders", 1, object{"payer": 7}), {"record.get", object{"table": "orders", "id": 1}}, invoice("${steps.2.payer}")}},
		"a list from one step":     {false, []call{put("a", []any{1, 2}), w.rejects("seats", object{"seats": one})}},
		"the quoted one of two":    {false, []call{first, second, w.refuses(`Key (payee)=(cus-2) is not present in table "payees".`, object{"a": object{"payee": one}, "b": object{"payee": two}})}},
		"a copy":                   {true, []call{first, invoice("cus-1")}},
		"a reference to a copy":    {true, []call{first, put("b", "cus-1"), invoice(two)}},
		"a value that is quoted":   {true, []call{first, w.refuses("cus-1 is closed", object{"payee": one})}},
		"one name for two":         {true, []call{first, second, w.rejects("payee", object{"a": object{"payee": one}, "b": object{"payee": two}})}},
		"two references in one":    {true, []call{first, second, w.rejects("query", object{"query": one + " " + two})}},
		"a number met by chance":   {true, []call{put("a", 1), w.answers(object{"seats": 1}, object{"page": one}), w.rejects("seats", object{"seats": "${steps.2.seats}"})}},
		"a path that is not there": {true, []call{first, put("b", "${steps.1.nothing}")}},
	} {
		reply := w.begin(t).run(c.calls...)
		require.NotZero(t, reply.CauseStep, name)
		require.Equal(t, c.guess, reply.CauseIsGuess, name)
	}
}

func TestAPlainWordIsAKeyIfTheCallHasIt(t *testing.T) {
	w := start(t)
	require.Contains(t, w.begin(t).run(w.refuses("quantity must be positive", object{"quantity": 0})).CleanHint, "for 'quantity'")
	require.NotContains(t, w.begin(t).run(w.refuses("quantity must be positive", object{"count": 0})).CleanHint, "for 'quantity'")
}
