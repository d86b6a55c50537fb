package main

import (
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"

	"github.com/zkconsumer/kafka/internal/cli"
)

func TestEveryCommandHasExamplesAndEveryFlagAVariable(t *testing.T) {
	root := rootCommand()
	cli.BindEnv(root, envPrefix)
	for _, cmd := range root.Commands() {
		assert.Contains(t, cmd.Example, "access-log-processor "+cmd.Name())
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			assert.Regexp(t, `\[\$(ACCESS_LOG|ZKCONSUMER)_[A-Z_]+\]$`, f.Usage)
		})
	}
}
