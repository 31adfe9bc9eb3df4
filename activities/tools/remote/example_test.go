package remote_test

import (
	"fmt"

	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/tools/remote"
)

// Some services answer 200 when they have refused.
func ExampleOutcomes_Judge() {
	outcomes := remote.Outcomes{{Status: []int{200}, Match: []byte(`{"ok": false}`), Is: tools.Refused}}
	for _, body := range []string{`{"ok": true}`, `{"ok": false, "error": "no such channel"}`} {
		result := outcomes.Judge(remote.Answer{Status: 200, Body: []byte(body)}, tools.Result{Outcome: tools.OK})
		fmt.Println(result.Outcome)
	}
	// Output:
	// ok
	// refused
}

func ExampleSecrets() {
	var secrets remote.Secrets
	secrets.Add("AIR_TOKEN", "s3cret/value", "Authorization")
	fmt.Println(secrets.Mask("bad token s3cret/value in /login?t=s3cret%2Fvalue"))
	// Output: bad token [env:AIR_TOKEN] in /login?t=[env:AIR_TOKEN:2]
}
