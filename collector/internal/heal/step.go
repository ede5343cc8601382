package heal

// minStep is the fewest revisions that an attempt takes on.
const minStep = 100

// Step is the revisions that one attempt heals: those after From, up to and including To.
type Step struct {
	From, To uint64
	// Partial is true if more are waiting.
	Partial bool
}

// Next returns what to attempt after this step. An attempt that is cut off stores nothing, so under repeated
// faults the backlog would only grow. Instead, a step is halved until one is stored, and then grows again.
func (s Step) Next(from, to uint64) Step {
	length := to - from
	switch {
	case from == s.From:
		length = min(length, max(minStep, (s.To-s.From)/2))
	case from == s.To && s.Partial:
		length = min(length, (s.To-s.From)*3/2)
	}
	return Step{From: from, To: from + length, Partial: from+length < to}
}
