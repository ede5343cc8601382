package restore

import "testing"

func TestClean(t *testing.T) {
	const service, claim = `{"apiVersion":"v1","kind":"Service","spec":`, `{"apiVersion":"v1","kind":"PersistentVolumeClaim","metadata":`
	for _, c := range [][2]string{
		{
			`{"metadata":{"name":"a","uid":"u","resourceVersion":"1","ownerReferences":[]},"spec":{"n":9007199254740993},"status":{}}`,
			`{"metadata":{"name":"a"},"spec":{"n":9007199254740993}}`,
		},
		{service + `{"clusterIP":"10.0.0.1","clusterIPs":["10.0.0.1"]}}`, service + `{}}`},
		{service + `{"clusterIP":"None"}}`, service + `{"clusterIP":"None"}}`},
		{service + `{"ports":[{"nodePort":30080},{"nodePort":31234}]}}`, service + `{"ports":[{"nodePort":30080},{}]}}`},
		{claim + `{"annotations":{"pv.kubernetes.io/bound-by-controller":"yes"}},"spec":{"volumeName":"pvc-1"}}`, claim + `{},"spec":{}}`},
		{claim + `{},"spec":{"volumeName":"mine"}}`, claim + `{},"spec":{"volumeName":"mine"}}`},
		{`{"apiVersion":"v1","kind":"LimitRange","spec":{"limits":null}}`, `{"apiVersion":"v1","kind":"LimitRange","spec":{"limits":[]}}`},
		{`{"data":{"password":"redacted:"}}`, "it is redacted, so the log does not have the value of data.password"},
		{`{"spec":{"env":[{"value":"hmac-sha256:01:aa"}]}}`, "it is redacted, so the log does not have the value of spec.env[0].value"},
		{`{"spec":{"args":["a","redacted:"]}}`, "it is redacted, so the log does not have the value of spec.args"},
	} {
		got, _, err := clean([]byte(c[0]))
		if err != nil {
			got = []byte(err.Error())
		}
		if string(got) != c[1] {
			t.Errorf("got %s, want %s", got, c[1])
		}
	}
}
