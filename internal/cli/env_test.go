package cli

import (
	"io"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func execute(args ...string) (*cobra.Command, error) {
	root, sub := &cobra.Command{Use: "tool"}, &cobra.Command{Use: "sub", Run: func(*cobra.Command, []string) {}}
	root.PersistentFlags().String("group", "", "")
	sub.Flags().Int("max-count", 1, "how many")
	sub.Flags().Bool("execute", false, "")
	NoEnv(sub.Flags(), "execute")
	root.AddCommand(sub)
	BindEnv(root, "TOOL")
	root.SetErr(io.Discard)
	root.SetOut(io.Discard)
	root.SetArgs(append([]string{"sub"}, args...))
	return sub, root.Execute()
}

func TestEnvironment(t *testing.T) {
	t.Setenv("TOOL_GROUP", "from-env")
	t.Setenv("TOOL_MAX_COUNT", "7")
	t.Setenv("TOOL_EXECUTE", "true")
	cmd, err := execute("--max-count=3")
	require.NoError(t, err)
	assert.Equal(t, "from-env", cmd.Flag("group").Value.String())
	assert.Equal(t, "3", cmd.Flag("max-count").Value.String())
	assert.Equal(t, "false", cmd.Flag("execute").Value.String())
	assert.Equal(t, "how many [$TOOL_MAX_COUNT]", cmd.Flag("max-count").Usage)

	t.Setenv("TOOL_MAX_COUNT", "many")
	_, err = execute()
	assert.ErrorContains(t, err, "$TOOL_MAX_COUNT")
}
