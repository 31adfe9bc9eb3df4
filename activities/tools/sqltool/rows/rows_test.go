package rows

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestNetChangesLeadBackWhateverTheOrderOfTheWrites(t *testing.T) {
	for seed := range uint64(3000) {
		random := rand.New(rand.NewPCG(seed, 0))
		anyRow := func() Row { return Row(fmt.Sprint(random.IntN(6))) }
		table := []Row{anyRow(), anyRow(), anyRow(), anyRow()}
		first := slices.Sorted(slices.Values(table))
		var writes []Change
		for range random.IntN(12) {
			write := Change{After: anyRow()}
			if i := random.IntN(len(table) + 1); i < len(table) {
				write.Before = table[i]
				table = slices.Delete(table, i, i+1)
			}
			if write.Before != "" && random.IntN(3) == 0 {
				write.After = ""
			} else {
				table = append(table, write.After)
			}
			writes = append(writes, write)
		}
		random.Shuffle(len(writes), func(i, j int) { writes[i], writes[j] = writes[j], writes[i] })

		var back []Row
		for _, change := range Net(writes) {
			if change.Before == change.After {
				continue
			} else if change.After != "" {
				i := slices.Index(table, change.After)
				require.GreaterOrEqual(t, i, 0, "seed %d", seed)
				table = slices.Delete(table, i, i+1)
			}
			if change.Before != "" {
				back = append(back, change.Before)
			}
		}
		require.Equal(t, first, slices.Sorted(slices.Values(append(table, back...))), "seed %d", seed)
	}
}

func TestOnlyAColumnThatIsSetToTheTimeIsAStamp(t *testing.T) {
	const source = `UPDATE t SET n = n + 1, "Seen" = strftime('%s', 'now'), state = CASE WHEN due < datetime('now') THEN 1 END WHERE id = NEW.id AND at < now();
		IF NEW.kind = 'x' AND NEW.due < now() THEN NEW.n := 1; NEW.paid_at := now(); END IF;
		IF NEW IS DISTINCT FROM OLD THEN NEW.last_update = CURRENT_TIMESTAMP; END IF; NEW.paid := NEW.other; NEW.at := clock_timestamp()`
	require.Equal(t, []string{"at", "last_update", "seen"}, slices.Sorted(maps.Keys(Stamps(source, "", "t"))))

	const own = `CREATE TRIGGER x AFTER UPDATE ON t WHEN NEW.day = date('now') BEGIN UPDATE u SET theirs = datetime('now');
		UPDATE t SET log = log || datetime('now'), advice = 'pay now' WHERE due = date('now'); END;
		BEGIN -- update the time
		NEW."Modified" = timezone('utc', now()); END`
	const others = `NEW.other := now(); UPDATE ONLY public."t" a SET sum = (SELECT sum(n) FROM u WHERE n > 0), summed = now();
		INSERT INTO t (id) VALUES (1) ON CONFLICT (id) DO UPDATE SET merged = now()`
	require.Equal(t, []string{"merged", "modified", "summed"}, slices.Sorted(maps.Keys(Stamps(own, others, "t"))))
}

func FuzzVerb(f *testing.F) {
	for _, comment := range []string{"", " a */ COMMIT /* ", "/* nested */", "--\r", "\x00*"} {
		f.Add(comment, true)
	}
	f.Fuzz(func(t *testing.T, text string, nests bool) {
		d := Dialect{NestsComments: nests}
		_, rest := d.Verb(text)
		require.True(t, strings.HasSuffix(text, rest))
		if !strings.ContainsAny(text, "*\r\n") {
			verb, _ := d.Verb("/* " + text + " */ ( --" + text + "\n delete")
			require.Equal(t, "DELETE", verb)
		}
	})
}
