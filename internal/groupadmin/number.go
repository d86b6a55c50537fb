package groupadmin

import "strconv"

// Number is an offset or a count that may be [Unknown].
type Number int64

// Unknown is "-" in a table and null in JSON.
const Unknown Number = -1

func (n Number) String() string {
	if n < 0 {
		return "-"
	}
	return strconv.FormatInt(int64(n), 10)
}

// MarshalJSON writes the number, or null.
func (n Number) MarshalJSON() ([]byte, error) {
	if n < 0 {
		return []byte("null"), nil
	}
	return []byte(n.String()), nil
}
