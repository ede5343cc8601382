package main

// step is a command as a user would type it, and what the log must then show.
type step struct {
	// title starts a new part of the demo.
	title string
	// command starts with kubectl or decklog. No argument has a space in it.
	command string
	stdin   string
	// await has the words of one line that `decklog tail` must print.
	await string
	// pause waits for the next whole second, since managedFields cannot order the tools that write within one.
	// In a command, WHEN stands for the end of the last pause.
	pause bool
}

func script() []step {
	return []step{
		{title: "Opt a namespace in.", command: "kubectl create namespace shop"},
		{command: "kubectl annotate namespace shop watch-namespace=true", await: "started shop"},

		{
			title:   "Each change arrives with the fields that changed.",
			command: "kubectl -n shop create deployment web --image=nginx:1.27", await: "web", pause: true,
		},
		{command: "kubectl -n shop set image deployment/web nginx=nginx:1.28", await: "updated web", pause: true},
		{command: "kubectl -n shop scale deployment/web --replicas=3", await: "updated web", pause: true},

		{title: "See when each field was last set, and from what.", command: "decklog blame -n shop deploy/web --ignore-status"},

		{title: "A kind that is installed later is recorded too.", command: "kubectl apply -f -", stdin: widgetCRD},
		{command: "kubectl wait --for=condition=Established crd/widgets.example.com"},
		{command: "kubectl -n shop apply -f -", stdin: widget, await: "sprocket"},

		{title: "A Secret is copied to another namespace. Its value never reaches the log.", command: "kubectl create namespace dev"},
		{command: "kubectl annotate namespace dev watch-namespace=true", await: "started dev"},
		{command: "kubectl -n shop create secret generic database --from-literal=password=hunter2", await: "shop database"},
		{command: "kubectl -n shop annotate secret database decklog.io/replicate-to=dev", await: "created dev database"},

		{
			title:   "Delete the copy, and it returns.",
			command: "kubectl -n dev delete secret database --wait=false", await: "created dev database",
		},
		{command: "kubectl -n dev get secret database"},

		{title: "History outlives the object.", command: "kubectl -n shop delete deployment web", await: "deleted web"},
		{command: "decklog history -n shop deploy/web"},

		{title: "kubectl works on any past moment, and so does k9s.", command: "decklog at WHEN -- kubectl -n shop get deployments -o wide"},
	}
}

const widgetCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
`

const widget = `
apiVersion: example.com/v1
kind: Widget
metadata: {name: sprocket}
spec: {teeth: 12}
`
