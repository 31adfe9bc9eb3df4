package embedded

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
)

// columnsScript chooses the list's columns for a browser that has not. The UI has no setting for them.
const columnsScript = `{
const key = "namespace-workflow-table-columns";
localStorage.setItem(key, JSON.stringify({...%s, ...JSON.parse(localStorage.getItem(key))}));
}`

// withColumns is the UI's files, in which the list of workflows shows the search attributes.
type withColumns struct {
	fs.FS
	options Options
}

// ReadFile adds the script to the UI's one page.
func (w withColumns) ReadFile(name string) ([]byte, error) {
	file, err := fs.ReadFile(w.FS, name)
	if err != nil || name != "index.html" {
		return file, err
	}
	var columns []map[string]string
	for _, label := range slices.Concat([]string{"Status", "Workflow ID"}, w.options.Keywords, []string{"Start", "End"}) {
		columns = append(columns, map[string]string{"label": label})
	}
	chosen, err := json.Marshal(map[string]any{w.options.Namespace: columns})
	if err != nil {
		return nil, err
	}
	script := fmt.Sprintf(columnsScript, chosen)
	const policy, headEnd = "script-src ", "</head>"
	if !strings.Contains(string(file), policy) || !strings.Contains(string(file), headEnd) {
		return nil, errors.New("this version of the UI has another index.html")
	}
	hash := sha256.Sum256([]byte(script))
	return []byte(strings.NewReplacer(
		policy, policy+"'sha256-"+base64.StdEncoding.EncodeToString(hash[:])+"' ",
		headEnd, "<script>"+script+"</script>"+headEnd,
	).Replace(string(file))), nil
}
