// Package machine runs a node on a machine that misbehaves: its clock jumps, or its disk is full.
package machine
