//go:build integration

package main_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkconsumer/kafka/internal/testkit"
)

func TestImportChangesNothingUnlessAllIsWell(t *testing.T) {
	f := setUp(t, 2, 10)
	f.store("1", "1")
	f.fails("line 2", "import", f.file(f.offsetNode(0)+":5\n"+f.offsetNode(1)+":five\n"), "--execute")

	live := *f
	live.group += "-live"
	f.z.Put(live.node("/ids"), "")
	live.join("member", scalaRegistration)
	f.fails("live members", "import", f.file(f.offsetNode(0)+":5\n"+live.offsetNode(0)+":5\n"), "--execute")
	require.Equal(t, offsets{0: 1, 1: 1}, f.inZookeeper())

	cmd := f.command("import", "-", "--execute", "--json")
	cmd.Stdin = strings.NewReader("\uFEFF" + f.offsetNode(0) + ":5\r\n\r\n" + f.offsetNode(1) + ":50")
	out, stderr, code := testkit.Run(t, cmd)
	require.Equal(t, 0, code, stderr)
	assert.Contains(t, out, "outside the log")
	assert.True(t, decode[[]struct{ Executed bool }](t, out)[0].Executed)
	assert.Equal(t, offsets{0: 5, 1: 50}, f.inZookeeper())

	f.store("junk")
	assert.Equal(t, f.offsetNode(1)+":50\n", f.fails("left out "+f.topic+"/0", "export", f.group))
}
