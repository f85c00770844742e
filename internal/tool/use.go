package tool

import "encoding/json"

// Use names the tool that reaches those which are not listed. The list never changes, so using one keeps the provider's cache.
const Use = "use_tool"

// Unwrap returns the call that a call of Use stands for, and any other as it is. Models give the arguments as text or as an object.
func Unwrap(name, args string) (inner, innerArgs string, wrapped bool) {
	var in struct {
		Name      string
		Arguments json.RawMessage
	}
	if name != Use || json.Unmarshal([]byte(args), &in) != nil {
		return name, args, false
	} else if json.Unmarshal(in.Arguments, &innerArgs) != nil {
		innerArgs = string(in.Arguments)
	}
	return in.Name, innerArgs, true
}
