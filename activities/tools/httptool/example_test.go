package httptool_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/tools/httptool"
)

func ExampleNew() {
	airline := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Println(r.Method, r.URL)
		fmt.Fprint(w, `{"id": 7}`)
	}))
	defer airline.Close()

	request := func(method, template string) tools.Action {
		url, err := httptool.ParseURL(airline.URL+template, nil)
		if err != nil {
			log.Fatal(err)
		}
		return httptool.New(httptool.Request{Method: method, URL: url})
	}
	book := &tools.Tool{
		Name: "flight.book", Kind: tools.Reversible, UndoNeedsResult: true,
		Do:   request(http.MethodPost, "/flights/${args.flight}/bookings"),
		Undo: request(http.MethodDelete, "/bookings/${result.id}"),
	}

	// A node that is given the tool makes these calls.
	call := tools.Call{Phase: tools.PhaseDo, Args: []byte(`{"flight": "LH 400"}`)}
	call.Result = book.Do.Run(context.Background(), call).Output
	call.Phase = tools.PhaseUndo
	fmt.Println(book.Undo.Run(context.Background(), call).Outcome)
	// Output:
	// POST /flights/LH%20400/bookings
	// DELETE /bookings/7
	// ok
}
