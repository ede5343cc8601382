apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: kettles.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: kettles, kind: Kettle, shortNames: [kt]}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: {type: object, x-kubernetes-preserve-unknown-fields: true, properties: {tea: {type: string}}}
      selectableFields: [{jsonPath: .spec.tea}]
      additionalPrinterColumns:
        - {name: Tea, type: string, jsonPath: .spec.tea}
        - {name: Cups, type: integer, jsonPath: .spec.cups}
        - {name: Litres, type: number, jsonPath: .spec.litres, priority: 1}
        - {name: Lid, type: boolean, jsonPath: .spec.lid}
        - {name: Hot, type: string, jsonPath: '.spec.checks[?(@.type=="Hot")].status'}
        - {name: Checks, type: string, jsonPath: .spec.checks, priority: 1}
        - {name: Filled, type: date, jsonPath: .spec.filled}
