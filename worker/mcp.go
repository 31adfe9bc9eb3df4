package worker

import "net/http"

func (n *Node) serveMCP(*http.ServeMux) {}
