// Package scenarios is the one list of scenarios that every agenttx client must
// pass against a real node. README.md describes the actor that a client supplies.
package scenarios

// Plan is what an actor reads from its standard input.
type Plan struct {
	Address string `json:"address"`
	ID      string `json:"id"`
	// Ledger is the file that the actor appends its events to.
	Ledger string `json:"ledger"`
	// Gate is the file that a paused function waits for.
	Gate string `json:"gate"`
	// Functions are a saga's steps or, if there are Calls, a transaction's tools.
	Functions []Function `json:"functions"`
	Calls     []Call     `json:"calls,omitempty"`
	// Raise is an error that the code ends with, if not empty.
	Raise string `json:"raise"`
}

// Function describes a do function and its undo.
type Function struct {
	Name string `json:"name"`
	// Number, in decimal, is returned as {"id": Number}.
	Number     string `json:"number"`
	ReadOnly   bool   `json:"read_only"`
	Idempotent bool   `json:"idempotent"`
	// Deferred makes it a tool that runs after the commit. A saga calls it as a tool.
	Deferred bool `json:"deferred"`
	// Post, if not empty, is a URL that do posts to, and whose JSON answer it reads.
	Post string `json:"post"`
	// Fail is the error of do, if not empty.
	Fail string `json:"fail"`
	// FailFor, if not empty, is the only customer_id for which do fails.
	FailFor string `json:"fail_for"`
	// Catch says that a saga goes on after this step's failure.
	Catch bool `json:"catch"`
	// Pause is "do" or "undo" for the one that waits for the gate, or empty.
	Pause string `json:"pause"`
}

// Call is a model's tool call.
type Call struct {
	ID   string `json:"id"`
	Tool string `json:"tool"`
	// Arguments is JSON text.
	Arguments string `json:"arguments"`
	// CustomerFrom, if not 0, makes the arguments a customer_id that refers to the id of this step.
	CustomerFrom uint32 `json:"customer_from"`
}
