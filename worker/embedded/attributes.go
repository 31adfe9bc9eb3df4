package embedded

import (
	"fmt"
	"maps"
	"slices"

	persistencespb "go.temporal.io/server/api/persistence/v1"
	"google.golang.org/protobuf/proto"
)

// keywordColumns is how many Temporal's SQLite schema has for a namespace's own attributes.
const keywordColumns = 10

// addKeywords gives the namespace the search attributes that it lacks, as far as
// columns are free. Temporal's API would leave the services' caches seconds behind.
func (db *database) addKeywords(namespace string, keywords []string) error {
	var stored []byte
	var detail persistencespb.NamespaceDetail
	if err := db.pool.QueryRow("SELECT data FROM namespaces WHERE name = ?", namespace).Scan(&stored); err != nil {
		return err
	}
	if err := proto.Unmarshal(stored, &detail); err != nil {
		return err
	}
	nameOf := map[string]string{}
	maps.Copy(nameOf, detail.Config.CustomSearchAttributeAliases)
	for _, keyword := range keywords {
		for i := 1; i <= keywordColumns && !slices.Contains(slices.Collect(maps.Values(nameOf)), keyword); i++ {
			if column := fmt.Sprintf("Keyword%02d", i); nameOf[column] == "" {
				nameOf[column] = keyword
			}
		}
	}
	if maps.Equal(nameOf, detail.Config.CustomSearchAttributeAliases) {
		return nil
	}
	detail.Config.CustomSearchAttributeAliases = nameOf
	stored, err := proto.Marshal(&detail)
	if err == nil {
		_, err = db.pool.Exec("UPDATE namespaces SET data = ? WHERE name = ?", stored, namespace)
	}
	return err
}
