package groupadmin

import (
	"io"
	"os"

	"golang.org/x/term"

	"github.com/zkconsumer/kafka/internal/cli"
)

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// terminalRows returns the height of w, if it is a terminal that can move its cursor.
func terminalRows(w io.Writer) (rows int, ok bool) {
	file, isFile := w.(*os.File)
	if _, movesCursor := cli.TerminalWidth(w); !isFile || !movesCursor {
		return 0, false
	}
	if _, rows, err := term.GetSize(int(file.Fd())); err == nil && rows > 0 {
		return rows, true
	}
	return 24, true
}
