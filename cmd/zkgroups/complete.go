package main

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/zkconsumer/kafka/internal/groupadmin"
	"github.com/zkconsumer/kafka/registry"
)

func completeFlag(cmd *cobra.Command, flag string, complete cobra.CompletionFunc) {
	_ = cmd.RegisterFlagCompletionFunc(flag, complete) // fails only for an unknown flag
}

func (t *tool) completeGroups(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	return t.complete(cmd, typed, (*groupadmin.Admin).GroupNames)
}

func (t *tool) completeTopics(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	return t.complete(cmd, typed, (*groupadmin.Admin).TopicNames)
}

// complete offers only plain names, since they go to a shell.
func (t *tool) complete(cmd *cobra.Command, typed string, list func(*groupadmin.Admin, context.Context) ([]string, error)) ([]string, cobra.ShellCompDirective) {
	if cmd.Root().PersistentPreRunE(cmd, nil) != nil { // reads the environment
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	t.timeout = 2 * time.Second
	admin, err := t.admin()
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	defer admin.Close()
	names, _ := list(admin, cmd.Context()) // a failure offers nothing
	return slices.DeleteFunc(names, func(name string) bool {
		return !strings.HasPrefix(name, typed) || registry.ValidateName(name) != nil
	}), cobra.ShellCompDirectiveNoFileComp
}
