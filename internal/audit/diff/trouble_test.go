package diff

import (
	"fmt"
	"testing"
)

func TestTroubleLeavesOutWhatEveryPodGoesThrough(t *testing.T) {
	const deleting = `"metadata":{"deletionTimestamp":"2026-12-25T14:30:00Z"},`
	container := func(state string) string { return `"status":{"containerStatuses":[{"name":"app",` + state + `}]}` }
	for pod, want := range map[string]string{
		container(`"restartCount":0,"state":{"waiting":{"reason":"ContainerCreating"}}`): "{[] [] 0}",
		container(`"state":{"terminated":{"reason":"Completed"}}`):                       "{[] [] 0}",
		container(`"state":{"waiting":{"reason":"ImagePullBackOff"}}`):                   "{[ImagePullBackOff] [] 0}",
		container(`"restartCount":3,"lastState":{"terminated":{"reason":"OOMKilled"}}`):  "{[] [OOMKilled] 3}",
		container(`"state":{"terminated":{"reason":"Error"}}`):                           "{[Error] [] 0}",
		deleting + container(`"state":{"terminated":{"reason":"Error"}}`):                "{[] [] 0}",
		`"status":{"reason":"Evicted","conditions":[{"type":"Ready","reason":"Other"}]}`: "{[Evicted] [] 0}",
		`"status":{"containerStatuses":[`:                                                "{[] [] 0}",
	} {
		if got := fmt.Sprint(TroubleOf([]byte("{" + pod + "}"))); got != want {
			t.Errorf("%s has the trouble %s, want %s", pod, got, want)
		}
	}
}
