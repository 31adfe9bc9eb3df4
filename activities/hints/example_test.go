package hints_test

import (
	"fmt"
	"log"

	"github.com/agenttx-go/agenttx/activities/hints"
)

func ExampleExplainer_Explain() {
	explainer, err := hints.NewExplainer(hints.Rule{
		Pattern:  `(?P<key>seat) (?P<value>\w+) is held`,
		Category: hints.Conflict,
		Hint:     "Seat ${value} is held by someone else. Choose another one.",
	})
	if err != nil {
		log.Fatal(err)
	}
	for _, failure := range []string{
		"HTTP 409: seat 4A is held",
		`DETAIL: Key (customer_id)=(cus-404) is not present in table "customers".`, // a built-in rule
	} {
		hint := explainer.Explain(failure)
		fmt.Println(hint.Category, hint.Key, hint.Value)
		fmt.Println(hint.Text)
	}
	// Output:
	// conflict seat 4A
	// Hint: Seat 4A is held by someone else. Choose another one.
	// foreign_key_violation customer_id cus-404
	// Hint: Foreign key constraint failed for 'customer_id'. Ensure target customer exists before step execution.
}

func ExampleMask() {
	fmt.Println(hints.Mask("order ord-17: cannot reach postgres://app:hunter2@db.example.com/shop"))
	// Output: order ord-17: cannot reach postgres://app:***@db.example.com/shop
}
