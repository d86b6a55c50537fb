//go:build chaos

package chaos

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/zkconsumer/kafka/internal/testkit"
	"github.com/zkconsumer/kafka/test/chaos/checker"
)

// mutant is a member with one safeguard taken out. It is built from patched copies of
// the source, so that the product needs no switch for it.
type mutant struct {
	name    string
	patches []patch
	mode    checker.Mode
	fault   fault // brings out the flaw
	breaks  checker.Rule
}

// patch replaces the one occurrence of old in a file of the module.
type patch struct{ file, old, new string }

var mutants = []mutant{
	{
		name: "fencing off", mode: checker.Serial, fault: claimsDeleted, breaks: checker.Fenced,
		patches: []patch{{
			file: "registry/commit.go",
			old:  "return g.commitOps(update, release)",
			new: `ops := g.commitOps(update, release)
				for i := range ops { ops[i].version = anyVersion }
				if release { return ops }
				return ops[1:]`,
		}},
	},
	{
		name: "commit before handle", mode: checker.Serial, fault: killed, breaks: checker.NoSkip,
		patches: []patch{{
			file: "internal/dispatch/inorder.go",
			old:  "if err := handle(l.ctx, l, r, attempt); err != nil {",
			new:  "l.next.Store(r.Offset + 1)\nif err := handle(l.ctx, l, r, attempt); err != nil {",
		}},
	},
	{
		name: "lease off", mode: checker.ByKey, fault: cutPastSession, breaks: checker.Leased,
		patches: []patch{{
			file: "zkconsumer/session.go",
			old:  "s.lease.Set(until)",
			new:  "s.lease.Set(time.Now().Add(time.Hour))",
		}},
	},
}

// testMutant makes the mutant's fault until the checker objects. Whether one fault
// meets the flaw depends on what the victim is doing just then.
func testMutant(t *testing.T, cluster *testkit.Cluster, m mutant) {
	r := newRun(t, cluster, testkit.Binary(t, memberPackage, "-overlay", writeOverlay(t, m.patches)))
	g := r.addGroup(t, m.mode)
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		require.NoError(t, r.round(t.Context(), []fault{m.fault}, nil))
		violations := checker.Check(g.historySoFar(t)).Violations
		if i := slices.IndexFunc(violations, func(v checker.Violation) bool { return v.Rule == m.breaks }); i >= 0 {
			t.Logf("after %d × %s: %v", r.faultCount(), m.fault.name, violations[i])
			return
		}
	}
	t.Fatalf("after %d × %s, the checker still finds that %s", r.faultCount(), m.fault.name, m.breaks)
}

// writeOverlay returns a file for the -overlay flag of go build.
func writeOverlay(t *testing.T, patches []patch) string {
	t.Helper()
	dir, replace := t.TempDir(), map[string]string{}
	for i, p := range patches {
		original, err := filepath.Abs(filepath.Join("..", "..", p.file))
		require.NoError(t, err)
		require.NotContains(t, replace, original, "one patch a file")
		source, err := os.ReadFile(original)
		require.NoError(t, err)
		require.Equal(t, 1, strings.Count(string(source), p.old), "%s has moved on: it should hold %q once. Update the patch.", p.file, p.old)
		replace[original] = filepath.Join(dir, strconv.Itoa(i)+".go")
		require.NoError(t, os.WriteFile(replace[original], []byte(strings.Replace(string(source), p.old, p.new, 1)), 0o600))
	}
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": replace})
	require.NoError(t, err)
	file := filepath.Join(dir, "overlay.json")
	require.NoError(t, os.WriteFile(file, overlay, 0o600))
	return file
}
