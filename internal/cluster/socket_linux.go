package cluster

import (
	"net"
	"syscall"
)

// setReceiveLowWater sets SO_RCVLOWAT, and reports whether it could.
func setReceiveLowWater(conn net.Conn, bytes int) (ok bool) {
	tcp, isTCP := conn.(*net.TCPConn)
	if !isTCP {
		return false
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return false
	}
	err = raw.Control(func(fd uintptr) {
		ok = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVLOWAT, bytes) == nil
	})
	return ok && err == nil
}
