package main

import "testing"

func TestBlameAndFindCommands(t *testing.T) {
	const many = "--where object.spec.replicas>4"
	runCases(t, teamLog(t), []commandCase{
		{"blame deploy/web-a --strict", 0,
			[]string{"alice", "spec.replicas", "1 (was 5)", "system:controller", "!bob", "!resourceVersion"}, nil},
		{"blame deploy web-a --at seq:9 --ignore-status -o json", 0,
			[]string{`{"path":"spec.replicas","value":5,"before":2,"time":`, `"sequence":4,"user":"bob"`, "!status"}, nil},
		{"blame roles/reader --strict", 1, []string{"uncertain: later changes may be missing"}, []string{"warning: gap"}},
		{"blame ns/shop --strict", 1, []string{"already set when the log begins"}, []string{"warning: 5 of the 5 fields"}},
		{"blame deploy/api", 1, nil, []string{"was deleted at", "--at seq:11"}},
		{"blame deploy/nothing", 1, nil, []string{"not found"}},
		{"blame deploy", 2, nil, []string{"TYPE/NAME"}},
		{"blame deploy/web-*", 2, nil, []string{"one object"}},

		{"find deploy --strict " + many, 0, []string{"BEGAN BY", "web-a", "6s", "alice", "api"}, nil},
		{"find deploy --since seq:11 -o json " + many, 0, []string{`"fromSequence":8,"toSequence":12,"beganBy":"bob"`, "!web-a"}, nil},
		{"find deploy --until seq:7 -o json " + many, 0,
			[]string{`"kind":"Deployment","name":"web-a"`, `"from":"`, `!"to"`, `!"api"`}, nil},
		{"find deploy --change updated " + many, 0, []string{"web-a", "!api"}, nil},
		{"find deploy --user alice --expect-none " + many, 0, []string{"!web-a"}, nil},
		{"find deploy --since seq:7 --until seq:7 --expect-none " + many, 1,
			[]string{"web-a", "(not by --until)"}, []string{"found 1"}},
		{"find deploy --since seq:13 --expect-none " + many, 0, nil, []string{"No matches", "!warning"}},
		{"find deploy --expect-none --where object.spec.paused", 0, nil, []string{"no object had the field spec.paused"}},
		{"find deploy --expect-none --since 3d --where object.spec.paused", 1, nil, []string{"began only at", "proves nothing"}},
		{"find deploy --expect-none --where object.spec.replicas>'4'", 1, nil, []string{"no result", "proves nothing"}},
		{"find roles --expect-none --where false", 1, nil, []string{"warning: gap", "proves nothing"}},
		{"find pods --expect-none --user alice --where true", 1, nil, []string{"no known user"}},
		{"find deploy", 2, nil, []string{"where"}},
	})
}

func TestOutputFormats(t *testing.T) {
	const many = " --where object.spec.replicas>4"
	runCases(t, teamLog(t), []commandCase{
		{"history deploy/web-a -o wide", 0, []string{"spec.replicas: 2 → 5  by bob from 192.0.2.7 with kubectl/v1.34"}, nil},
		{"history deploy/web-a -o CSV", 0,
			[]string{"time,sequence,change,", ",4,updated,shop," +
				"Deployment,web-a,spec.replicas: 2 -> 5,bob,,exact,,192.0.2.7,kubectl/v1.34\n"}, nil},
		{"history secrets -o csv", 0, []string{"time,sequence,change,"}, []string{"No records"}},
		{"history deploy/web-a -o jsonpath={.user}", 0, []string{"alice\nbob\nsystem:controller\nalice\n"}, nil},
		{`history deploy/web-a --payload change -o | jsonpath={range .data.fields[*]}{.path}{"\t"}{.after}{"\n"}{end}`, 0,
			[]string{"spec.replicas\t5\nstatus.ready\t5\nspec.replicas\t1\n"}, nil},
		{"history deploy/web-a -o custom-columns=WHO:.user,READY:data.status.ready", 0,
			[]string{"WHO                 READY\nalice               <none>\n", "system:controller   5\n"}, nil},
		{"get deploy -o wide", 0, []string{"alice from 192.0.2.7"}, nil},
		{"get deploy/web-a -o csv", 0, []string{"namespace,kind,name,", "shop,Deployment,web-a,updated,"}, nil},
		{"get roles/** -o jsonpath={.items[*].metadata.name}", 0, []string{"* reader", "!\n"}, nil},
		{"get deploy/web-a -o jsonpath=.spec", 0, []string{`{"note":"=1+1","replicas":1}`}, nil},
		{"get roles -o custom-columns=NAME:.metadata.name,FAR:.rules[5000]", 0, []string{"reader   <none>"}, nil},
		{"get roles -o | jsonpath={range .items[*]}{.rules[5000]}{.kind}{end}", 1, nil, []string{"out of bounds"}},
		{"history roles -o jsonpath={.sequence}{.data.rules[5000]}{.kind}", 0, []string{"15Role\n"}, []string{"left out items"}},
		{"history deploy -o jsonpath={.items[*].kind}", 0, nil, []string{"gave nothing", "each line"}},
		{"blame deploy/web-a -o csv", 0, []string{"path,value,before,", "\nspec.note,'=1+1,,", "\nspec.replicas,1,5,"}, nil},
		{"blame deploy/web-a -o wide", 0, []string{"192.0.2.7"}, nil},
		{`blame deploy/web-a -o jsonpath={.path}={.user}`, 0, []string{"\nspec.replicas=alice\n"}, nil},
		{"find deploy -o csv" + many, 0, []string{"namespace,kind,name,from,to,", ",bob,alice,false,false,,\n"}, nil},
		{"find deploy -o wide" + many, 0, []string{"seq:4", "kubectl/v1.34"}, nil},
		{"find deploy -o custom-columns=NAME:.name,BY:.endedBy" + many, 0, []string{"web-a   alice\napi     bob\n"}, nil},
		{"get -o jsonpath={.a", 2, nil, []string{"unclosed", "such as"}},
		{"get -o jsonpath", 2, nil, []string{"path is missing"}},
		{"get -o custom-columns=NAME", 2, nil, []string{"HEADING:PATH"}},
		{"diff --since 1h -o csv", 2, nil, []string{"text, json or yaml"}},
	})
}
