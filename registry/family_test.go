package registry

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRubyExpressionsMatchPartOfAName(t *testing.T) {
	topics := []string{"log", "log.eu", "catalog", "orders"}
	for subscription, want := range map[string]map[string]int{
		`{"^log":1},"pattern":"white_list"`:    {"log": 1, "log.eu": 1},
		`{"tal,ord":1},"pattern":"white_list"`: {"catalog": 1, "orders": 1},
		`{"log":1},"pattern":"black_list"`:     {"orders": 1},
		`{"log":1},"pattern":"static"`:         {"log": 1},
	} {
		member := parseMember("host:id", []byte(`{"version":1,"timestamp":1700000000000,"subscription":`+subscription+`}`))
		require.Equal(t, Ruby, member.Family)
		got, err := member.Subscription.Expand(topics)
		require.NoError(t, err)
		assert.Equal(t, want, got, subscription)
	}
}
