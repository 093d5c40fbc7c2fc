{
  "Addon": {
    "group": "moorage.dev",
    "names": {
      "categories": [
        "moorage"
      ],
      "kind": "Addon",
      "plural": "addons",
      "singular": "addon"
    },
    "scope": "Namespaced",
    "versions": [
      {
        "additionalPrinterColumns": [
          {
            "jsonPath": ".spec.offering",
            "name": "Offering",
            "type": "string"
          },
          {
            "jsonPath": ".status.version",
            "name": "Version",
            "type": "string"
          },
          {
            "jsonPath": ".status.running",
            "name": "Running",
            "type": "string"
          },
          {
            "jsonPath": ".status.phase",
            "name": "Phase",
            "type": "string"
          },
          {
            "jsonPath": ".status.ready",
            "name": "Ready",
            "type": "string"
          },
          {
            "jsonPath": ".status.support",
            "name": "Support",
            "type": "string"
          },
          {
            "jsonPath": ".metadata.creationTimestamp",
            "name": "Age",
            "type": "date"
          },
          {
            "jsonPath": ".status.message",
            "name": "Message",
            "type": "string"
          }
        ],
        "name": "v1alpha1",
        "schema": {
          "openAPIV3Schema": {
            "properties": {
              "spec": {
                "properties": {
                  "abandonResources": {
                    "type": "boolean"
                  },
                  "abandonedOn": {
                    "items": {
                      "type": "string"
                    },
                    "type": "array"
                  },
                  "acceptedVersion": {
                    "nullable": true,
                    "type": "string"
                  },
                  "adopt": {
                    "items": {
                      "properties": {
                        "cluster": {
                          "type": "string"
                        },
                        "revision": {
                          "format": "int32",
                          "maximum": 2147483647.0,
                          "minimum": -2147483648.0,
                          "nullable": true,
                          "type": "integer"
                        },
                        "uid": {
                          "nullable": true,
                          "type": "string"
                        }
                      },
                      "required": [
                        "cluster"
                      ],
                      "type": "object"
                    },
                    "type": "array"
                  },
                  "after": {
                    "items": {
                      "properties": {
                        "during": {
                          "items": {
                            "enum": [
                              "Install",
                              "Upgrade",
                              "Uninstall"
                            ],
                            "type": "string"
                          },
                          "type": "array"
                        },
                        "expect": {
                          "maxLength": 2048,
                          "minLength": 1,
                          "nullable": true,
                          "type": "string"
                        },
                        "for": {
                          "nullable": true,
                          "pattern": "^([1-9][0-9]{0,4}[hms]|0[ms]){1,3}$",
                          "type": "string"
                        },
                        "http": {
                          "nullable": true,
                          "properties": {
                            "body": {
                              "nullable": true,
                              "type": "object",
                              "x-kubernetes-preserve-unknown-fields": true
                            },
                            "method": {
                              "enum": [
                                "GET",
                                "POST"
                              ],
                              "type": "string"
                            },
                            "secretRef": {
                              "nullable": true,
                              "properties": {
                                "name": {
                                  "type": "string"
                                }
                              },
                              "required": [
                                "name"
                              ],
                              "type": "object"
                            },
                            "service": {
                              "nullable": true,
                              "properties": {
                                "name": {
                                  "pattern": "^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$",
                                  "type": "string"
                                },
                                "namespace": {
                                  "nullable": true,
                                  "pattern": "^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$",
                                  "type": "string"
                                },
                                "path": {
                                  "type": "string"
                                },
                                "port": {
                                  "format": "uint16",
                                  "maximum": 65535.0,
                                  "minimum": 1.0,
                                  "type": "integer"
                                },
                                "tls": {
                                  "type": "boolean"
                                }
                              },
                              "required": [
                                "name",
                                "port"
                              ],
                              "type": "object"
                            },
                            "url": {
                              "maxLength": 2048,
                              "nullable": true,
                              "type": "string"
                            }
                          },
                          "type": "object"
                        },
                        "job": {
                          "nullable": true,
                          "properties": {
                            "args": {
                              "items": {
                                "type": "string"
                              },
                              "type": "array"
                            },
                            "command": {
                              "items": {
                                "type": "string"
                              },
                              "type": "array"
                            },
                            "env": {
                              "additionalProperties": {
                                "type": "string"
                              },
                              "type": "object"
                            },
                            "envFromSecrets": {
                              "items": {
                                "type": "string"
                              },
                              "type": "array"
                            },
                            "image": {
                              "minLength": 1,
                              "type": "string"
                            },
                            "namespace": {
                              "nullable": true,
                              "pattern": "^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$",
                              "type": "string"
                            },
                            "runAsUser": {
                              "format": "uint32",
                              "maximum": 2147483647.0,
                              "minimum": 0.0,
                              "nullable": true,
                              "type": "integer"
                            },
                            "serviceAccountName": {
                              "nullable": true,
                              "type": "string"
                            }
                          },
                          "required": [
                            "image"
                          ],
                          "type": "object"
                        },
                        "message": {
                          "nullable": true,
                          "type": "string"
                        },
                        "name": {
                          "pattern": "^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$",
                          "type": "string"
                        },
                        "optional": {
                          "type": "boolean"
                        },
                        "prometheus": {
                          "nullable": true,
                          "properties": {
                            "objectives": {
                              "items": {
                                "properties": {
                                  "expect": {
                                    "maxLength": 2048,
                                    "minLength": 1,
                                    "type": "string"
                                  },
                                  "key": {
                                    "type": "boolean"
                                  },
                                  "name": {
                                    "pattern": "^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$",
                                    "type": "string"
                                  },
                                  "query": {
                                    "type": "string"
                                  },
                                  "warn": {
                                    "maxLength": 2048,
                                    "minLength": 1,
                                    "nullable": true,
                                    "type": "string"
                                  },
                                  "weight": {
                                    "format": "uint16",
                                    "maximum": 65535.0,
                                    "minimum": 1.0,
                                    "nullable": true,
                                    "type": "integer"
                                  }
                                },
                                "required": [
                                  "expect",
                                  "name",
                                  "query"
                                ],
                                "type": "object"
                              },
                              "maxItems": 16,
                              "type": "array"
                            },
                            "passScore": {
                              "format": "uint8",
                              "maximum": 100.0,
                              "minimum": 1.0,
                              "nullable": true,
                              "type": "integer"
                            },
                            "query": {
                              "nullable": true,
                              "type": "string"
                            },
                            "secretRef": {
                              "$ref": "#/Addon/versions/0/schema/openAPIV3Schema/properties/spec/properties/after/items/properties/http/properties/secretRef"
                            },
                            "service": {
                              "$ref": "#/Addon/versions/0/schema/openAPIV3Schema/properties/spec/properties/after/items/properties/http/properties/service"
                            },
                            "url": {
                              "maxLength": 2048,
                              "nullable": true,
                              "type": "string"
                            },
                            "warnScore": {
                              "format": "uint8",
                              "maximum": 100.0,
                              "minimum": 1.0,
                              "nullable": true,
                              "type": "integer"
                            }
                          },
                          "type": "object"
                        },
                        "resources": {
                          "nullable": true,
                          "properties": {
                            "apiVersion": {
                              "pattern": "^([a-z0-9][-.a-z0-9]*/)?[a-z0-9]+$",
                              "type": "string"
                            },
                            "fieldSelector": {
                              "maxLength": 1024,
                              "minLength": 1,
                              "nullable": true,
                              "type": "string"
                            },
                            "kind": {
                              "minLength": 1,
                              "type": "string"
                            },
                            "name": {
                              "nullable": true,
                              "type": "string"
                            },
                            "namespace": {
                              "nullable": true,
                              "pattern": "^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$",
                              "type": "string"
                            },
                            "selector": {
                              "nullable": true,
                              "properties": {
                                "matchExpressions": {
                                  "items": {
                                    "properties": {
                                      "key": {
                                        "type": "string"
                                      },
                                      "operator": {
                                        "type": "string"
                                      },
                                      "values": {
                                        "items": {
                                          "type": "string"
                                        },
                                        "type": "array"
                                      }
                                    },
                                    "required": [
                                      "key",
                                      "operator"
                                    ],
                                    "type": "object"
                                  },
                                  "type": "array"
                                },
                                "matchLabels": {
                                  "additionalProperties": {
                                    "type": "string"
                                  },
                                  "type": "object"
                                }
                              },
                              "type": "object"
                            }
                          },
                          "required": [
                            "apiVersion",
                            "kind"
                          ],
                          "type": "object"
                        },
                        "timeout": {
                          "nullable": true,
                          "pattern": "^([1-9][0-9]{0,4}[hms]|0[ms]){1,3}$",
                          "type": "string"
                        },
                        "warn": {
                          "type": "boolean"
                        }
                      },
                      "required": [
                        "name"
                      ],
                      "type": "object"
                    },
                    "maxItems": 32,
                    "type": "array"
                  },
                  "allowDeleting": {
                    "items": {
                      "type": "string"
                    },
                    "type": "array"
                  },
                  "allowReplacing": {
                    "items": {
                      "type": "string"
                    },
                    "type": "array"
                  },
                  "before": {
                    "items": {
                      "$ref": "#/Addon/versions/0/schema/openAPIV3Schema/properties/spec/properties/after/items"
                    },
                    "maxItems": 32,
                    "type": "array"
                  },
                  "channel": {
                    "nullable": true,
                    "type": "string"
                  },
                  "clusters": {
                    "properties": {
                      "names": {
                        "items": {
                          "type": "string"
                        },
                        "minItems": 1,
                        "type": "array"
                      },
                      "selector": {
                        "$ref": "#/Addon/versions/0/schema/openAPIV3Schema/properties/spec/properties/after/items/properties/resources/properties/selector"
                      }
                    },
                    "type": "object"
                  },
                  "deletionPolicy": {
                    "default": "Release",
                    "enum": [
                      "Release",
                      "Uninstall"
                    ],
                    "type": "string"
                  },
                  "drift": {
                    "properties": {
                      "ignore": {
                        "items": {
                          "properties": {
                            "kind": {
                              "nullable": true,
                              "type": "string"
                            },
                            "name": {
                              "nullable": true,
                              "type": "string"
                            },
                            "namespace": {
                              "nullable": true,
                              "type": "string"
                            },
                            "paths": {
                              "items": {
                                "pattern": "^/.+",
                                "type": "string"
                              },
                              "maxItems": 64,
                              "minItems": 1,
                              "type": "array"
                            }
                          },
                          "required": [
                            "paths"
                          ],
                          "type": "object"
                        },
                        "maxItems": 64,
                        "type": "array"
                      },
                      "mode": {
                        "enum": [
                          "Repair",
                          "Report"
                        ],
                        "type": "string"
                      }
                    },
                    "type": "object"
                  },
                  "forceVersion": {
                    "nullable": true,
                    "type": "string"
                  },
                  "guard": {
                    "enum": [
                      "Keep",
                      "Remove"
                    ],
                    "type": "string"
                  },
                  "management": {
                    "default": "Managed",
                    "enum": [
                      "Managed",
                      "Paused",
                      "Unmanaged"
                    ],
                    "type": "string"
                  },
                  "offering": {
                    "maxLength": 253,
                    "minLength": 1,
                    "type": "string"
                  },
                  "onFailure": {
                    "enum": [
                      "RollBack",
                      "KeepTrying"
                    ],
                    "type": "string"
                  },
                  "overrides": {
                    "items": {
                      "properties": {
                        "selector": {
                          "properties": {
                            "matchExpressions": {
                              "items": {
                                "$ref": "#/Addon/versions/0/schema/openAPIV3Schema/properties/spec/properties/after/items/properties/resources/properties/selector/properties/matchExpressions/items"
                              },
                              "type": "array"
                            },
                            "matchLabels": {
                              "additionalProperties": {
                                "type": "string"
                              },
                              "type": "object"
                            }
                          },
                          "type": "object"
                        },
                        "values": {
                          "type": "object",
                          "x-kubernetes-preserve-unknown-fields": true
                        }
                      },
                      "required": [
                        "selector",
                        "values"
                      ],
                      "type": "object"
                    },
                    "maxItems": 64,
                    "type": "array"
                  },
                  "preset": {
                    "nullable": true,
                    "type": "string"
                  },
                  "releaseName": {
                    "maxLength": 53,
                    "nullable": true,
                    "pattern": "^[a-z0-9]([-.a-z0-9]{0,51}[a-z0-9])?$",
                    "type": "string"
                  },
                  "releasedFrom": {
                    "items": {
                      "type": "string"
                    },
                    "type": "array"
                  },
                  "retry": {
                    "format": "int64",
                    "type": "integer"
                  },
                  "rollout": {
                    "properties": {
                      "approvalTimeout": {
                        "nullable": true,
                        "pattern": "^([1-9][0-9]{0,4}[hms]|0[ms]){1,3}$",
                        "type": "string"
                      },
                      "maxFailures": {
                        "format": "uint16",
                        "maximum": 65535.0,
                        "minimum": 0.0,
                        "type": "integer"
                      },
                      "maxParallel": {
                        "format": "uint16",
                        "maximum": 65535.0,
                        "minimum": 1.0,
                        "nullable": true,
                        "type": "integer"
                      },
                      "timeZone": {
                        "nullable": true,
                        "type": "string"
                      },
                      "waves": {
                        "items": {
                          "properties": {
                            "approval": {
                              "type": "boolean"
                            },
                            "selector": {
                              "$ref": "#/Addon/versions/0/schema/openAPIV3Schema/properties/spec/properties/overrides/items/properties/selector"
                            },
                            "soak": {
                              "nullable": true,
                              "pattern": "^([1-9][0-9]{0,4}[hms]|0[ms]){1,3}$",
                              "type": "string"
                            },
                            "timeZone": {
                              "nullable": true,
                              "type": "string"
                            }
                          },
                          "type": "object"
                        },
                        "maxItems": 32,
                        "type": "array"
                      },
                      "windows": {
                        "items": {
                          "type": "string"
                        },
                        "maxItems": 32,
                        "type": "array"
                      }
                    },
                    "type": "object"
                  },
                  "skipHooks": {
                    "type": "boolean"
                  },
                  "targetNamespace": {
                    "maxLength": 63,
                    "nullable": true,
                    "pattern": "^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$",
                    "type": "string"
                  },
                  "timeout": {
                    "nullable": true,
                    "pattern": "^([1-9][0-9]{0,4}[hms]|0[ms]){1,3}$",
                    "type": "string"
                  },
                  "uninstalledFrom": {
                    "items": {
                      "properties": {
                        "abandonResources": {
                          "type": "boolean"
                        },
                        "allowDeleting": {
                          "items": {
                            "type": "string"
                          },
                          "type": "array"
                        },
                        "cluster": {
                          "type": "string"
                        },
                        "skipHooks": {
                          "type": "boolean"
                        }
                      },
                      "required": [
                        "cluster"
                      ],
                      "type": "object"
                    },
                    "type": "array"
                  },
                  "values": {
                    "type": "object",
                    "x-kubernetes-preserve-unknown-fields": true
                  },
                  "valuesFrom": {
                    "items": {
                      "properties": {
                        "key": {
                          "nullable": true,
                          "type": "string"
                        },
                        "kind": {
                          "enum": [
                            "Secret",
                            "ConfigMap"
                          ],
                          "type": "string"
                        },
                        "name": {
                          "maxLength": 253,
                          "minLength": 1,
                          "type": "string"
                        },
                        "optional": {
                          "type": "boolean"
                        },
                        "targetPath": {
                          "nullable": true,
                          "type": "string"
                        }
                      },
                      "required": [
                        "kind",
                        "name"
                      ],
                      "type": "object"
                    },
                    "maxItems": 32,
                    "type": "array"
                  },
                  "version": {
                    "nullable": true,
                    "type": "string"
                  },
                  "withChecks": {
                    "items": {
                      "type": "string"
                    },
                    "maxItems": 32,
                    "type": "array"
                  }
                },
                "required": [
                  "offering"
                ],
                "type": "object",
                "x-kubernetes-validations": [
                  {
                    "rule": "!(has(self.version) && has(self.channel))"
                  },
                  {
                    "rule": "self.offering == oldSelf.offering && has(self.releaseName) == has(oldSelf.releaseName) && (!has(self.releaseName) || self.releaseName == oldSelf.releaseName) && has(self.targetNamespace) == has(oldSelf.targetNamespace) && (!has(self.targetNamespace) || self.targetNamespace == oldSelf.targetNamespace)"
                  }
                ]
              },
              "status": {
                "nullable": true,
                "properties": {
                  "availableVersion": {
                    "nullable": true,
                    "type": "string"
                  },
                  "changes": {
                    "items": {
                      "properties": {
                        "by": {
                          "type": "string"
                        },
                        "changed": {
                          "items": {
                            "type": "string"
                          },
                          "type": "array"
                        },
                        "rollout": {
                          "format": "int64",
                          "nullable": true,
                          "type": "integer"
                        },
                        "time": {
                          "format": "date-time",
                          "pattern": "^([0-8][0-9]{3}|9[0-8][0-9]{2}|99[0-8][0-9]|999[0-8])-[0-9]{2}-[0-9]{2}[Tt][0-9]{2}:[0-9]{2}:[0-9]{2}(\\.[0-9]{1,9})?([Zz]|[-+]([01][0-9]|2[0-3]):[0-5][0-9])$",
                          "type": "string"
                        }
                      },
                      "required": [
                        "by",
                        "time"
                      ],
                      "type": "object"
                    },
                    "type": "array"
                  },
                  "clusters": {
                    "items": {
                      "properties": {
                        "name": {
                          "type": "string"
                        },
                        "phase": {
                          "enum": [
                            "Pending",
                            "Progressing",
                            "Ready",
                            "Failed",
                            "Paused",
                            "Unmanaged"
                          ],
                          "type": "string"
                        }
                      },
                      "required": [
                        "name",
                        "phase"
                      ],
                      "type": "object"
                    },
                    "type": "array"
                  },
                  "conditions": {
                    "items": {
                      "properties": {
                        "lastTransitionTime": {
                          "format": "date-time",
                          "pattern": "^([0-8][0-9]{3}|9[0-8][0-9]{2}|99[0-8][0-9]|999[0-8])-[0-9]{2}-[0-9]{2}[Tt][0-9]{2}:[0-9]{2}:[0-9]{2}(\\.[0-9]{1,9})?([Zz]|[-+]([01][0-9]|2[0-3]):[0-5][0-9])$",
                          "type": "string"
                        },
                        "message": {
                          "type": "string"
                        },
                        "observedGeneration": {
                          "format": "int64",
                          "type": "integer"
                        },
                        "reason": {
                          "type": "string"
                        },
                        "status": {
                          "type": "string"
                        },
                        "type": {
                          "type": "string"
                        }
                      },
                      "required": [
                        "lastTransitionTime",
                        "message",
                        "reason",
                        "status",
                        "type"
                      ],
                      "type": "object"
                    },
                    "type": "array"
                  },
                  "customValues": {
                    "items": {
                      "type": "string"
                    },
                    "type": "array"
                  },
                  "deadline": {
                    "format": "date-time",
                    "nullable": true,
                    "pattern": "^([0-8][0-9]{3}|9[0-8][0-9]{2}|99[0-8][0-9]|999[0-8])-[0-9]{2}-[0-9]{2}[Tt][0-9]{2}:[0-9]{2}:[0-9]{2}(\\.[0-9]{1,9})?([Zz]|[-+]([01][0-9]|2[0-3]):[0-5][0-9])$",
                    "type": "string"
                  },
                  "deprecated": {
                    "nullable": true,
                    "properties": {
                      "date": {
                        "format": "date",
                        "type": "string"
                      },
                      "message": {
                        "maxLength": 512,
                        "type": "string"
                      }
                    },
                    "required": [
                      "date"
                    ],
                    "type": "object"
                  },
                  "history": {
                    "items": {
                      "properties": {
                        "began": {
                          "format": "date-time",
                          "pattern": "^([0-8][0-9]{3}|9[0-8][0-9]{2}|99[0-8][0-9]|999[0-8])-[0-9]{2}-[0-9]{2}[Tt][0-9]{2}:[0-9]{2}:[0-9]{2}(\\.[0-9]{1,9})?([Zz]|[-+]([01][0-9]|2[0-3]):[0-5][0-9])$",
                          "type": "string"
                        },
                        "digest": {
                          "type": "string"
                        },
                        "ended": {
                          "format": "date-time",
                          "nullable": true,
                          "pattern": "^([0-8][0-9]{3}|9[0-8][0-9]{2}|99[0-8][0-9]|999[0-8])-[0-9]{2}-[0-9]{2}[Tt][0-9]{2}:[0-9]{2}:[0-9]{2}(\\.[0-9]{1,9})?([Zz]|[-+]([01][0-9]|2[0-3]):[0-5][0-9])$",
                          "type": "string"
                        },
                        "failed": {
                          "items": {
                            "type": "string"
                          },
                          "type": "array"
                        },
                        "id": {
                          "type": "string"
                        },
                        "inputs": {
                          "additionalProperties": {
                            "type": "string"
                          },
                          "type": "object"
                        },
                        "number": {
                          "format": "int64",
                          "type": "integer"
                        },
                        "state": {
                          "enum": [
                            "Progressing",
                            "Waiting",
                            "Halted",
                            "Succeeded",
                            "Superseded"
                          ],
                          "type": "string"
                        },
                        "traceId": {
                          "type": "string"
                        },
                        "version": {
                          "type": "string"
                        },
                        "waves": {
                          "items": {
                            "properties": {
                              "clusters": {
                                "items": {
                                  "type": "string"
                                },
                                "type": "array"
                              },
                              "number": {
                                "format": "uint16",
                                "maximum": 65535.0,
                                "minimum": 0.0,
                                "type": "integer"
                              },
                              "ready": {
                                "format": "int64",
                                "type": "integer"
                              },
                              "settled": {
                                "format": "date-time",
                                "nullable": true,
                                "pattern": "^([0-8][0-9]{3}|9[0-8][0-9]{2}|99[0-8][0-9]|999[0-8])-[0-9]{2}-[0-9]{2}[Tt][0-9]{2}:[0-9]{2}:[0-9]{2}(\\.[0-9]{1,9})?([Zz]|[-+]([01][0-9]|2[0-3]):[0-5][0-9])$",
                                "type": "string"
                              },
                              "state": {
                                "enum": [
                                  "Queued",
                                  "AwaitingApproval",
                                  "AwaitingWindow",
                                  "Progressing",
                                  "Soaking",
                                  "Passed",
                                  "Failed"
                                ],
                                "type": "string"
                              }
                            },
                            "required": [
                              "clusters",
                              "number",
                              "ready",
                              "state"
                            ],
                            "type": "object"
                          },
                          "type": "array"
                        }
                      },
                      "required": [
                        "began",
                        "digest",
                        "id",
                        "number",
                        "state",
                        "traceId"
                      ],
                      "type": "object"
                    },
                    "type": "array"
                  },
                  "message": {
                    "type": "string"
                  },
                  "nextStep": {
                    "nullable": true,
                    "type": "string"
                  },
                  "notices": {
                    "items": {
                      "type": "string"
                    },
                    "type": "array"
                  },
                  "observedGeneration": {
                    "format": "int64",
                    "nullable": true,
                    "type": "integer"
                  },
                  "phase": {
                    "enum": [
                      "Pending",
                      "Progressing",
                      "Ready",
                      "Failed",
                      "Paused",
                      "Unmanaged",
                      null
                    ],
                    "nullable": true,
                    "type": "string"
                  },
                  "preset": {
                    "nullable": true,
                    "type": "string"
                  },
                  "ready": {
                    "type": "string"
                  },
                  "reason": {
                    "type": "string"
                  },
                  "removal": {
                    "nullable": true,
                    "properties": {
                      "clusters": {
                        "items": {
                          "type": "string"
                        },
                        "type": "array"
                      },
                      "needsConfirmation": {
                        "type": "boolean"
                      },
                      "outOf": {
                        "format": "uint32",
                        "maximum": 4294967295.0,
                        "minimum": 0.0,
                        "type": "integer"
                      },
                      "rollout": {
                        "$ref": "#/Addon/versions/0/schema/openAPIV3Schema/properties/status/properties/history/items"
                      }
                    },
                    "required": [
                      "clusters",
                      "outOf",
                      "rollout"
                    ],
                    "type": "object"
                  },
                  "rollout": {
                    "nullable": true,
                    "properties": {
                      "began": {
                        "format": "date-time",
                        "pattern": "^([0-8][0-9]{3}|9[0-8][0-9]{2}|99[0-8][0-9]|999[0-8])-[0-9]{2}-[0-9]{2}[Tt][0-9]{2}:[0-9]{2}:[0-9]{2}(\\.[0-9]{1,9})?([Zz]|[-+]([01][0-9]|2[0-3]):[0-5][0-9])$",
                        "type": "string"
                      },
                      "digest": {
                        "type": "string"
                      },
                      "ended": {
                        "format": "date-time",
                        "nullable": true,
                        "pattern": "^([0-8][0-9]{3}|9[0-8][0-9]{2}|99[0-8][0-9]|999[0-8])-[0-9]{2}-[0-9]{2}[Tt][0-9]{2}:[0-9]{2}:[0-9]{2}(\\.[0-9]{1,9})?([Zz]|[-+]([01][0-9]|2[0-3]):[0-5][0-9])$",
                        "type": "string"
                      },
                      "failed": {
                        "items": {
                          "type": "string"
                        },
                        "type": "array"
                      },
                      "id": {
                        "type": "string"
                      },
                      "inputs": {
                        "additionalProperties": {
                          "type": "string"
                        },
                        "type": "object"
                      },
                      "number": {
                        "format": "int64",
                        "type": "integer"
                      },
                      "state": {
                        "enum": [
                          "Progressing",
                          "Waiting",
                          "Halted",
                          "Succeeded",
                          "Superseded"
                        ],
                        "type": "string"
                      },
                      "traceId": {
                        "type": "string"
                      },
                      "version": {
                        "type": "string"
                      },
                      "waves": {
                        "items": {
                          "$ref": "#/Addon/versions/0/schema/openAPIV3Schema/properties/status/properties/history/items/properties/waves/items"
                        },
                        "type": "array"
                      }
                    },
                    "required": [
                      "began",
                      "digest",
                      "id",
                      "number",
                      "state",
                      "traceId"
                    ],
                    "type": "object"
                  },
                  "running": {
                    "type": "string"
                  },
                  "since": {
                    "format": "date-time",
                    "nullable": true,
                    "pattern": "^([0-8][0-9]{3}|9[0-8][0-9]{2}|99[0-8][0-9]|999[0-8])-[0-9]{2}-[0-9]{2}[Tt][0-9]{2}:[0-9]{2}:[0-9]{2}(\\.[0-9]{1,9})?([Zz]|[-+]([01][0-9]|2[0-3]):[0-5][0-9])$",
                    "type": "string"
                  },
                  "support": {
                    "enum": [
                      "Supported",
                      "Customized",
                      null
                    ],
                    "nullable": true,
                    "type": "string"
                  },
                  "version": {
                    "nullable": true,
                    "type": "string"
                  }
                },
                "type": "object"
              }
            },
            "required": [
              "spec"
            ],
            "type": "object",
            "x-kubernetes-validations": [
              {
                "rule": "self.metadata.name.matches('^[-a-z0-9]{1,53}$')"
              }
            ]
          }
        },
        "served": true,
        "storage": true,
        "subresources": {
          "status": {}
        }
      }
    ]
  },
  "Application": {
    "group": "moorage.dev",
    "names": {
      "categories": [
        "moorage"
      ],
      "kind": "Application",
      "plural": "applications",
      "singular": "application"
    },
    "scope": "Namespaced",
    "versions": [
      {
        "additionalPrinterColumns": [
          {
            "jsonPath": ".status.revision.number",
            "name": "Revision",
            "type": "integer"
          },
          {
            "jsonPath": ".status.phase",
            "name": "Phase",
            "type": "string"
          },
          {
            "jsonPath": ".status.ready",
            "name": "Ready",
            "type": "string"
          },
          {
            "jsonPath": ".metadata.creationTimestamp",
            "name": "Age",
            "type": "date"
          },
          {
            "jsonPath": ".status.message",
            "name": "Message",
            "type": "string"
          }
        ],
        "name": "v1alpha1",
        "schema": {
          "openAPIV3Schema": {
            "properties": {
              "spec": {
                "properties": {
                  "addons": {
                    "items": {
                      "type": "string"
                    },
                    "maxItems": 64,
                    "type": "array"
                  },
                  "after": {
                    "items": {
                      "$ref": "#/Addon/versions/0/schema/openAPIV3Schema/properties/spec/properties/after/items"
                    },
                    "maxItems": 32,
                    "type": "array"
                  },
                  "before": {
                    "items": {
                      "$ref": "#/Addon/versions/0/schema/openAPIV3Schema/properties/spec/properties/after/items"
                    },
                    "maxItems": 32,
                    "type": "array"
                  },
                  "cluster": {
                    "nullable": true,
                    "type": "string"
                  },
                  "promote": {
                    "nullable": true,
                    "properties": {
                      "during": {
                        "items": {
                          "enum": [
                            "Install",
                            "Upgrade",
                            "Uninstall"
                          ],
                          "type": "string"
                        },
                        "type": "array"
                      },
                      "expect": {
                        "maxLength": 2048,
                        "minLength": 1,
                        "nullable": true,
                        "type": "string"
                      },
                      "for": {
                        "nullable": true,
                        "pattern": "^([1-9][0-9]{0,4}[hms]|0[ms]){1,3}$",
                        "type": "string"
                      },
                      "http": {
                        "$ref": "#/Addon/versions/0/schema/openAPIV3Schema/properties/spec/properties/after/items/properties/http"
                      },
                      "job": {
                        "$ref": "#/Addon/versions/0/schema/openAPIV3Schema/properties/spec/properties/after/items/properties/job"
                      },
                      "message": {
                        "nullable": true,
                        "type": "string"
                      },
                      "name": {
                        "pattern": "^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$",
                        "type": "string"
                      },
                      "optional": {
                        "type": "boolean"
                      },
                      "prometheus": {
                        "$ref": "#/Addon/versions/0/schema/openAPIV3Schema/properties/spec/properties/after/items/properties/prometheus"
                      },
                      "resources": {
                        "$ref": "#/Addon/versions/0/schema/openAPIV3Schema/properties/spec/properties/after/items/properties/resources"
                      },
                      "timeout": {
                        "nullable": true,
                        "pattern": "^([1-9][0-9]{0,4}[hms]|0[ms]){1,3}$",
                        "type": "string"
                      },
                      "warn": {
                        "type": "boolean"
                      }
                    },
                    "required": [
                      "name"
                    ],
                    "type": "object"
                  },
                  "syncs": {
                    "items": {
                      "type": "string"
                    },
                    "maxItems": 64,
                    "type": "array"
                  },
                  "targetNamespace": {
                    "nullable": true,
                    "pattern": "^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$",
                    "type": "string"
                  },
                  "timeout": {
                    "nullable": true,
                    "pattern": "^([1-9][0-9]{0,4}[hms]|0[ms]){1,3}$",
                    "type": "string"
                  },
                  "workloads": {
                    "items": {
                      "properties": {
                        "apiVersion": {
                          "pattern": "^([a-z0-9][-.a-z0-9]*/)?[a-z0-9]+$",
                          "type": "string"
                        },
                        "fieldSelector": {
                          "maxLength": 1024,
                          "minLength": 1,
                          "nullable": true,
                          "type": "string"
                        },
                        "kind": {
                          "minLength": 1,
                          "type": "string"
                        },
                        "name": {
                          "nullable": true,
                          "type": "string"
                        },
                        "namespace": {
                          "nullable": true,
                          "pattern": "^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$",
                          "type": "string"
                        },
                        "selector": {
                          "$ref": "#/Addon/versions/0/schema/openAPIV3Schema/properties/spec/properties/after/items/properties/resources/properties/selector"
                        }
                      },
                      "required": [
                        "apiVersion",
                        "kind"
                      ],
                      "type": "object"
                    },
                    "maxItems": 32,
                    "type": "array"
                  }
                },
                "type": "object"
              },
              "status": {
                "nullable": true,
                "properties": {
                  "checks": {
                    "items": {
                      "properties": {
                        "baselines": {
                          "additionalProperties": {
                            "type": "string"
                          },
                          "type": "object"
                        },
                        "began": {
                          "format": "date-time",
                          "nullable": true,
                          "pattern": "^([0-8][0-9]{3}|9[0-8][0-9]{2}|99[0-8][0-9]|999[0-8])-[0-9]{2}-[0-9]{2}[Tt][0-9]{2}:[0-9]{2}:[0-9]{2}(\\.[0-9]{1,9})?([Zz]|[-+]([01][0-9]|2[0-3]):[0-5][0-9])$",
                          "type": "string"
                        },
                        "detail": {
                          "type": "string"
                        },
                        "ended": {
                          "format": "date-time",
                          "nullable": true,
                          "pattern": "^([0-8][0-9]{3}|9[0-8][0-9]{2}|99[0-8][0-9]|999[0-8])-[0-9]{2}-[0-9]{2}[Tt][0-9]{2}:[0-9]{2}:[0-9]{2}(\\.[0-9]{1,9})?([Zz]|[-+]([01][0-9]|2[0-3]):[0-5][0-9])$",
                          "type": "string"
                        },
                        "holdingSince": {
                          "format": "date-time",
                          "nullable": true,
                          "pattern": "^([0-8][0-9]{3}|9[0-8][0-9]{2}|99[0-8][0-9]|999[0-8])-[0-9]{2}-[0-9]{2}[Tt][0-9]{2}:[0-9]{2}:[0-9]{2}(\\.[0-9]{1,9})?([Zz]|[-+]([01][0-9]|2[0-3]):[0-5][0-9])$",
                          "type": "string"
                        },
                        "id": {
                          "type": "string"
                        },
                        "job": {
                          "nullable": true,
                          "type": "string"
                        },
                        "moment": {
                          "enum": [
                            "Before",
                            "After",
                            "Promotion"
                          ],
                          "type": "string"
                        },
                        "name": {
                          "type": "string"
                        },
                        "state": {
                          "enum": [
                            "Pending",
                            "Running",
                            "Passed",
                            "Warned",
                            "Failed"
                          ],
                          "type": "string"
                        }
                      },
                      "required": [
                        "id",
                        "moment",
                        "name",
                        "state"
                      ],
                      "type": "object"
                    },
                    "type": "array"
                  },
                  "cleared": {
                    "items": {
                      "type": "string"
                    },
                    "type": "array"
                  },
                  "conditions": {
                    "items": {
                      "$ref": "#/Addon/versions/0/schema/openAPIV3Schema/properties/status/properties/conditions/items"
                    },
                    "type": "array"
                  },
                  "deadline": {
                    "format": "date-time",
                    "nullable": true,
                    "pattern": "^([0-8][0-9]{3}|9[0-8][0-9]{2}|99[0-8][0-9]|999[0-8])-[0-9]{2}-[0-9]{2}[Tt][0-9]{2}:[0-9]{2}:[0-9]{2}(\\.[0-9]{1,9})?([Zz]|[-+]([01][0-9]|2[0-3]):[0-5][0-9])$",
                    "type": "string"
                  },
                  "history": {
                    "items": {
                      "properties": {
                        "began": {
                          "format": "date-time",
                          "pattern": "^([0-8][0-9]{3}|9[0-8][0-9]{2}|99[0-8][0-9]|999[0-8])-[0-9]{2}-[0-9]{2}[Tt][0-9]{2}:[0-9]{2}:[0-9]{2}(\\.[0-9]{1,9})?([Zz]|[-+]([01][0-9]|2[0-3]):[0-5][0-9])$",
                          "type": "string"
                        },
                        "checkedAs": {
                          "format": "int64",
                          "type": "integer"
                        },
                        "digest": {
                          "type": "string"
                        },
                        "ended": {
                          "format": "date-time",
                          "nullable": true,
                          "pattern": "^([0-8][0-9]{3}|9[0-8][0-9]{2}|99[0-8][0-9]|999[0-8])-[0-9]{2}-[0-9]{2}[Tt][0-9]{2}:[0-9]{2}:[0-9]{2}(\\.[0-9]{1,9})?([Zz]|[-+]([01][0-9]|2[0-3]):[0-5][0-9])$",
                          "type": "string"
                        },
                        "from": {
                          "nullable": true,
                          "type": "string"
                        },
                        "message": {
                          "type": "string"
                        },
                        "number": {
                          "format": "int64",
                          "type": "integer"
                        },
                        "result": {
                          "enum": [
                            "Progressing",
                            "Succeeded",
                            "Failed",
                            "Superseded"
                          ],
                          "type": "string"
                        },
                        "stage": {
                          "enum": [
                            "Before",
                            "Deploying",
                            "After",
                            "Promotion",
                            "Done"
                          ],
                          "type": "string"
                        },
                        "terms": {
                          "type": "string"
                        },
                        "traceId": {
                          "type": "string"
                        },
                        "version": {
                          "type": "string"
                        }
                      },
                      "required": [
                        "began",
                        "checkedAs",
                        "digest",
                        "number",
                        "result",
                        "stage",
                        "terms",
                        "version"
                      ],
                      "type": "object"
                    },
                    "type": "array"
                  },
                  "members": {
                    "items": {
                      "properties": {
                        "change": {
                          "nullable": true,
                          "type": "string"
                        },
                        "hasChanged": {
                          "type": "boolean"
                        },
                        "kind": {
                          "type": "string"
                        },
                        "message": {
                          "type": "string"
                        },
                        "name": {
                          "type": "string"
                        },
                        "phase": {
                          "enum": [
                            "Pending",
                            "Progressing",
                            "Ready",
                            "Failed",
                            "Paused",
                            "Unmanaged"
                          ],
                          "type": "string"
                        },
                        "running": {
                          "nullable": true,
                          "type": "string"
                        },
                        "version": {
                          "type": "string"
                        }
                      },
                      "required": [
                        "kind",
                        "name",
                        "phase"
                      ],
                      "type": "object"
                    },
                    "type": "array"
                  },
                  "message": {
                    "type": "string"
                  },
                  "nextStep": {
                    "nullable": true,
                    "type": "string"
                  },
                  "observedGeneration": {
                    "format": "int64",
                    "nullable": true,
                    "type": "integer"
                  },
                  "phase": {
                    "enum": [
                      "Pending",
                      "Progressing",
                      "Ready",
                      "Failed",
                      "Paused",
                      "Unmanaged",
                      null
                    ],
                    "nullable": true,
                    "type": "string"
                  },
                  "ready": {
                    "type": "string"
                  },
                  "reason": {
                    "type": "string"
                  },
                  "revision": {
                    "nullable": true,
                    "properties": {
                      "began": {
                        "format": "date-time",
                        "pattern": "^([0-8][0-9]{3}|9[0-8][0-9]{2}|99[0-8][0-9]|999[0-8])-[0-9]{2}-[0-9]{2}[Tt][0-9]{2}:[0-9]{2}:[0-9]{2}(\\.[0-9]{1,9})?([Zz]|[-+]([01][0-9]|2[0-3]):[0-5][0-9])$",
                        "type": "string"
                      },
                      "checkedAs": {
                        "format": "int64",
                        "type": "integer"
                      },
                      "digest": {
                        "type": "string"
                      },
                      "ended": {
                        "format": "date-time",
                        "nullable": true,
                        "pattern": "^([0-8][0-9]{3}|9[0-8][0-9]{2}|99[0-8][0-9]|999[0-8])-[0-9]{2}-[0-9]{2}[Tt][0-9]{2}:[0-9]{2}:[0-9]{2}(\\.[0-9]{1,9})?([Zz]|[-+]([01][0-9]|2[0-3]):[0-5][0-9])$",
                        "type": "string"
                      },
                      "from": {
                        "nullable": true,
                        "type": "string"
                      },
                      "message": {
                        "type": "string"
                      },
                      "number": {
                        "format": "int64",
                        "type": "integer"
                      },
                      "result": {
                        "enum": [
                          "Progressing",
                          "Succeeded",
                          "Failed",
                          "Superseded"
                        ],
                        "type": "string"
                      },
                      "stage": {
                        "enum": [
                          "Before",
                          "Deploying",
                          "After",
                          "Promotion",
                          "Done"
                        ],
                        "type": "string"
                      },
                      "terms": {
                        "type": "string"
                      },
                      "traceId": {
                        "type": "string"
                      },
                      "version": {
                        "type": "string"
                      }
                    },
                    "required": [
                      "began",
                      "checkedAs",
                      "digest",
                      "number",
                      "result",
                      "stage",
                      "terms",
                      "version"
                    ],
                    "type": "object"
                  },
                  "since": {
                    "format": "date-time",
                    "nullable": true,
                    "pattern": "^([0-8][0-9]{3}|9[0-8][0-9]{2}|99[0-8][0-9]|999[0-8])-[0-9]{2}-[0-9]{2}[Tt][0-9]{2}:[0-9]{2}:[0-9]{2}(\\.[0-9]{1,9})?([Zz]|[-+]([01][0-9]|2[0-3]):[0-5][0-9])$",
                    "type": "string"
                  }
                },
                "type": "object"
              }
            },
            "required": [
              "spec"
            ],
            "type": "object"
          }
        },
        "served": true,
        "storage": true,
        "subresources": {
          "status": {}
        }
      }
    ]
  },
  "Cluster": {
    "group": "moorage.dev",
    "names": {
      "categories": [
        "moorage"
      ],
      "kind": "Cluster",
      "plural": "clusters",
      "singular": "cluster"
    },
    "scope": "Namespaced",
    "versions": [
      {
        "additionalPrinterColumns": [
          {
            "jsonPath": ".status.phase",
            "name": "Phase",
            "type": "string"
          },
          {
            "jsonPath": ".status.version",
            "name": "Version",
            "type": "string"
          },
          {
            "jsonPath": ".status.nodes",
            "name": "Nodes",
            "type": "integer"
          },
          {
            "jsonPath": ".status.server",
            "name": "Server",
            "priority": 1,
            "type": "string"
          },
          {
            "jsonPath": ".metadata.creationTimestamp",
            "name": "Age",
            "type": "date"
          },
          {
            "jsonPath": ".status.message",
            "name": "Message",
            "type": "string"
          }
        ],
        "name": "v1alpha1",
        "schema": {
          "openAPIV3Schema": {
            "properties": {
              "spec": {
                "properties": {
                  "abandon": {
                    "type": "boolean"
                  },
                  "before": {
                    "items": {
                      "$ref": "#/Addon/versions/0/schema/openAPIV3Schema/properties/spec/properties/after/items"
                    },
                    "maxItems": 32,
                    "type": "array"
                  },
                  "replaceWith": {
                    "nullable": true,
                    "type": "string"
                  },
                  "secretRef": {
                    "nullable": true,
                    "properties": {
                      "key": {
                        "nullable": true,
                        "type": "string"
                      },
                      "name": {
                        "maxLength": 253,
                        "minLength": 1,
                        "type": "string",
                        "x-kubernetes-validations": [
                          {
                            "rule": "self == oldSelf"
                          }
                        ]
                      }
                    },
                    "required": [
                      "name"
                    ],
                    "type": "object"
                  }
                },
                "type": "object"
              },
              "status": {
                "nullable": true,
                "properties": {
                  "conditions": {
                    "items": {
                      "$ref": "#/Addon/versions/0/schema/openAPIV3Schema/properties/status/properties/conditions/items"
                    },
                    "type": "array"
                  },
                  "credentialsExpire": {
                    "format": "date-time",
                    "nullable": true,
                    "pattern": "^([0-8][0-9]{3}|9[0-8][0-9]{2}|99[0-8][0-9]|999[0-8])-[0-9]{2}-[0-9]{2}[Tt][0-9]{2}:[0-9]{2}:[0-9]{2}(\\.[0-9]{1,9})?([Zz]|[-+]([01][0-9]|2[0-3]):[0-5][0-9])$",
                    "type": "string"
                  },
                  "deadline": {
                    "format": "date-time",
                    "nullable": true,
                    "pattern": "^([0-8][0-9]{3}|9[0-8][0-9]{2}|99[0-8][0-9]|999[0-8])-[0-9]{2}-[0-9]{2}[Tt][0-9]{2}:[0-9]{2}:[0-9]{2}(\\.[0-9]{1,9})?([Zz]|[-+]([01][0-9]|2[0-3]):[0-5][0-9])$",
                    "type": "string"
                  },
                  "duplicateOf": {
                    "nullable": true,
                    "type": "string"
                  },
                  "id": {
                    "nullable": true,
                    "type": "string"
                  },
                  "lastSeen": {
                    "format": "date-time",
                    "nullable": true,
                    "pattern": "^([0-8][0-9]{3}|9[0-8][0-9]{2}|99[0-8][0-9]|999[0-8])-[0-9]{2}-[0-9]{2}[Tt][0-9]{2}:[0-9]{2}:[0-9]{2}(\\.[0-9]{1,9})?([Zz]|[-+]([01][0-9]|2[0-3]):[0-5][0-9])$",
                    "type": "string"
                  },
                  "latencyMilliseconds": {
                    "format": "int64",
                    "nullable": true,
                    "type": "integer"
                  },
                  "message": {
                    "type": "string"
                  },
                  "nextStep": {
                    "nullable": true,
                    "type": "string"
                  },
                  "nodes": {
                    "format": "int64",
                    "nullable": true,
                    "type": "integer"
                  },
                  "observedGeneration": {
                    "format": "int64",
                    "nullable": true,
                    "type": "integer"
                  },
                  "phase": {
                    "enum": [
                      "Pending",
                      "Progressing",
                      "Ready",
                      "Failed",
                      "Paused",
                      "Unmanaged",
                      null
                    ],
                    "nullable": true,
                    "type": "string"
                  },
                  "readsAllSecrets": {
                    "type": "boolean"
                  },
                  "reason": {
                    "type": "string"
                  },
                  "server": {
                    "nullable": true,
                    "type": "string"
                  },
                  "since": {
                    "format": "date-time",
                    "nullable": true,
                    "pattern": "^([0-8][0-9]{3}|9[0-8][0-9]{2}|99[0-8][0-9]|999[0-8])-[0-9]{2}-[0-9]{2}[Tt][0-9]{2}:[0-9]{2}:[0-9]{2}(\\.[0-9]{1,9})?([Zz]|[-+]([01][0-9]|2[0-3]):[0-5][0-9])$",
                    "type": "string"
                  },
                  "version": {
                    "nullable": true,
                    "type": "string"
                  }
                },
                "type": "object"
              }
            },
            "required": [
              "spec"
            ],
            "type": "object",
            "x-kubernetes-validations": [
              {
                "rule": "self.metadata.name.matches('^[-a-z0-9]{1,63}$')"
              },
              {
                "rule": "(self.metadata.name == 'local') != has(self.spec.secretRef)"
              }
            ]
          }
        },
        "served": true,
        "storage": true,
        "subresources": {
          "status": {}
        }
      }
    ]
  },
  "Installation": {
    "group": "moorage.dev",
    "names": {
      "categories": [
        "moorage"
      ],
      "kind": "Installation",
      "plural": "installations",
      "singular": "installation"
    },
    "scope": "Namespaced",
    "versions": [
      {
        "additionalPrinterColumns": [
          {
            "jsonPath": ".spec.cluster",
            "name": "Cluster",
            "type": "string"
          },
          {
            "jsonPath": ".status.version",
            "name": "Version",
            "type": "string"
          },
          {
            "jsonPath": ".status.revision",
            "name": "Revision",
            "type": "integer"
          },
          {
            "jsonPath": ".status.phase",
            "name": "Phase",
            "type": "string"
          },
          {
            "jsonPath": ".metadata.creationTimestamp",
            "name": "Age",
            "type": "date"
          },
          {
            "jsonPath": ".status.message",
            "name": "Message",
            "type": "string"
          }
        ],
        "name": "v1alpha1",
        "schema": {
          "openAPIV3Schema": {
            "properties": {
              "spec": {
                "properties": {
                  "abandonResources": {
                    "type": "boolean"
                  },
                  "adopt": {
                    "nullable": true,
                    "properties": {
                      "cluster": {
                        "type": "string"
                      },
                      "revision": {
                        "format": "int32",
                        "maximum": 2147483647.0,
                        "minimum": -2147483648.0,
                        "nullable": true,
                        "type": "integer"
                      },
                      "uid": {
                        "nullable": true,
                        "type": "string"
                      }
                    },
                    "required": [
                      "cluster"
                    ],
                    "type": "object"
                  },
                  "after": {
                    "items": {
                      "$ref": "#/Addon/versions/0/schema/openAPIV3Schema/properties/spec/properties/after/items"
                    },
                    "maxItems": 32,
                    "type": "array"
                  },
                  "allowDeleting": {
                    "items": {
                      "type": "string"
                    },
                    "type": "array"
                  },
                  "allowReplacing": {
                    "items": {
                      "type": "string"
                    },
                    "type": "array"
                  },
                  "before": {
                    "items": {
                      "$ref": "#/Addon/versions/0/schema/openAPIV3Schema/properties/spec/properties/after/items"
                    },
                    "maxItems": 32,
                    "type": "array"
                  },
                  "cluster": {
                    "type": "string"
                  },
                  "clusterLabels": {
                    "additionalProperties": {
                      "type": "string"
                    },
                    "nullable": true,
                    "type": "object"
                  },
                  "drift": {
                    "$ref": "#/Addon/versions/0/schema/openAPIV3Schema/properties/spec/properties/drift"
                  },
                  "forceVersion": {
                    "nullable": true,
                    "type": "string"
                  },
                  "goal": {
                    "enum": [
                      "Managed",
                      "Paused",
                      "Released",
                      "Uninstalled",
                      "Abandoned"
                    ],
                    "type": "string"
                  },
                  "guard": {
                    "enum": [
                      "Keep",
                      "Remove"
                    ],
                    "type": "string"
                  },
                  "onFailure": {
                    "enum": [
                      "RollBack",
                      "KeepTrying"
                    ],
                    "type": "string"
                  },
                  "overrides": {
                    "items": {
                      "$ref": "#/Addon/versions/0/schema/openAPIV3Schema/properties/spec/properties/overrides/items"
                    },
                    "maxItems": 64,
                    "type": "array"
                  },
                  "owner": {
                    "properties": {
                      "kind": {
                        "enum": [
                          "Addon",
                          "Sync"
                        ],
                        "type": "string"
                      },
                      "name": {
                        "type": "string"
                      },
                      "uid": {
                        "type": "string"
                      }
                    },
                    "required": [
                      "kind",
                      "name",
                      "uid"
                    ],
                    "type": "object"
                  },
                  "package": {
                    "properties": {
                      "actions": {
                        "additionalProperties": {
                          "properties": {
                            "description": {
                              "type": "string"
                            },
                            "patch": {
                              "type": "object",
                              "x-kubernetes-preserve-unknown-fields": true
                            },
                            "resources": {
                              "$ref": "#/Application/versions/0/schema/openAPIV3Schema/properties/spec/properties/workloads/items"
                            }
                          },
                          "required": [
                            "description",
                            "patch",
                            "resources"
                          ],
                          "type": "object"
                        },
                        "type": "object"
                      },
                      "after": {
                        "items": {
                          "$ref": "#/Addon/versions/0/schema/openAPIV3Schema/properties/spec/properties/after/items"
                        },
                        "maxItems": 32,
                        "type": "array"
                      },
                      "before": {
                        "items": {
                          "$ref": "#/Addon/versions/0/schema/openAPIV3Schema/properties/spec/properties/after/items"
                        },
                        "maxItems": 32,
                        "type": "array"
                      },
                      "channel": {
                        "nullable": true,
                        "type": "string"
                      },
                      "chart": {
                        "nullable": true,
                        "properties": {
                          "digest": {
                            "nullable": true,
                            "pattern": "^(sha256:)?[0-9a-f]{64}$",
                            "type": "string"
                          },
                          "name": {
                            "nullable": true,
                            "type": "string"
                          },
                          "plainHttp": {
                            "type": "boolean"
                          },
                          "secretRef": {
                            "nullable": true,
                            "properties": {
                              "name": {
                                "type": "string"
                              },
                              "namespace": {
                                "nullable": true,
                                "type": "string"
                              }
                            },
                            "required": [
                              "name"
                            ],
                            "type": "object"
                          },
                          "url": {
                            "maxLength": 2048,
                            "pattern": "^((oci|https?|bundle)://[^/@]+|file://(localhost)?)(/.*)?$",
                            "type": "string"
                          },
                          "version": {
                            "nullable": true,
                            "type": "string"
                          }
                        },
                        "required": [
                          "url"
                        ],
                        "type": "object"
                      },
                      "customValues": {
                        "enum": [
                          "Allow",
                          "Deny"
                        ],
                        "type": "string"
                      },
                      "dependsOn": {
                        "items": {
                          "type": "string"
                        },
                        "type": "array"
                      },
                      "disposable": {
                        "items": {
                          "minProperties": 1,
                          "properties": {
                            "category": {
                              "nullable": true,
                              "type": "string"
                            },
                            "group": {
                              "nullable": true,
                              "type": "string"
                            },
                            "kind": {
                              "nullable": true,
                              "type": "string"
                            }
                          },
                          "type": "object"
                        },
                        "type": "array"
                      },
                      "externalResources": {
                        "nullable": true,
                        "properties": {
                          "abandon": {
                            "additionalProperties": {
                              "type": "string"
                            },
                            "minProperties": 1,
                            "type": "object"
                          },
                          "finalizers": {
                            "items": {
                              "type": "string"
                            },
                            "type": "array"
                          },
                          "identify": {
                            "nullable": true,
                            "type": "string"
                          },
                          "kinds": {
                            "items": {
                              "$ref": "#/Installation/versions/0/schema/openAPIV3Schema/properties/spec/properties/package/properties/disposable/items"
                            },
                            "minItems": 1,
                            "type": "array"
                          },
                          "pause": {
                            "nullable": true,
                            "type": "object",
                            "x-kubernetes-preserve-unknown-fields": true
                          },
                          "secrets": {
                            "nullable": true,
                            "type": "string"
                          },
                          "unacquirable": {
                            "nullable": true,
                            "type": "string"
                          }
                        },
                        "required": [
                          "abandon",
                          "kinds"
                        ],
                        "type": "object"
                      },
                      "facts": {
                        "type": "object",
                        "x-kubernetes-preserve-unknown-fields": true
                      },
                      "filters": {
                        "items": {
                          "type": "string"
                        },
                        "type": "array"
                      },
                      "generators": {
                        "items": {
                          "type": "string"
                        },
                        "type": "array"
                      },
                      "guard": {
                        "items": {
                          "type": "object",
                          "x-kubernetes-preserve-unknown-fields": true
                        },
                        "type": "array"
                      },
                      "ignoreDrift": {
                        "items": {
                          "$ref": "#/Addon/versions/0/schema/openAPIV3Schema/properties/spec/properties/drift/properties/ignore/items"
                        },
                        "maxItems": 64,
                        "type": "array"
                      },
                      "instructions": {
                        "items": {
                          "type": "string"
                        },
                        "type": "array"
                      },
                      "kinds": {
                        "items": {
                          "minProperties": 1,
                          "properties": {
                            "category": {
                              "nullable": true,
                              "type": "string"
                            },
                            "failed": {
                              "maxLength": 2048,
                              "nullable": true,
                              "type": "string"
                            },
                            "group": {
                              "nullable": true,
                              "type": "string"
                            },
                            "healthy": {
                              "maxLength": 2048,
                              "nullable": true,
                              "type": "string"
                            },
                            "kind": {
                              "nullable": true,
                              "type": "string"
                            },
                            "message": {
                              "maxLength": 2048,
                              "nullable": true,
                              "type": "string"
                            },
                            "nextStep": {
                              "nullable": true,
                              "type": "string"
                            },
                            "outdated": {
                              "maxLength": 2048,
                              "nullable": true,
                              "type": "string"
                            },
                            "patience": {
                              "nullable": true,
                              "pattern": "^([1-9][0-9]{0,4}[hms]|0[ms]){1,3}$",
                              "type": "string"
                            },
                            "paused": {
                              "maxLength": 2048,
                              "nullable": true,
                              "type": "string"
                            },
                            "reports": {
                              "type": "boolean"
                            },
                            "waiting": {
                              "maxLength": 1024,
                              "nullable": true,
                              "type": "string"
                            },
                            "working": {
                              "maxLength": 1024,
                              "nullable": true,
                              "type": "string"
                            }
                          },
                          "type": "object"
                        },
                        "maxItems": 64,
                        "type": "array"
                      },
                      "kubernetes": {
                        "nullable": true,
                        "type": "string"
                      },
                      "leftovers": {
                        "items": {
                          "properties": {
                            "apiVersion": {
                              "type": "string"
                            },
                            "kind": {
                              "type": "string"
                            },
                            "name": {
                              "type": "string"
                            },
                            "namespace": {
                              "nullable": true,
                              "type": "string"
                            }
                          },
                          "required": [
                            "apiVersion",
                            "kind",
                            "name"
                          ],
                          "type": "object"
                        },
                        "type": "array"
                      },
                      "manifests": {
                        "nullable": true,
                        "properties": {
                          "allowEmpty": {
                            "type": "boolean"
                          },
                          "prune": {
                            "type": "boolean"
                          },
                          "revision": {
                            "nullable": true,
                            "type": "string"
                          },
                          "source": {
                            "oneOf": [
                              {
                                "required": [
                                  "git"
                                ]
                              },
                              {
                                "required": [
                                  "oci"
                                ]
                              },
                              {
                                "required": [
                                  "image"
                                ]
                              },
                              {
                                "required": [
                                  "http"
                                ]
                              },
                              {
                                "required": [
                                  "objects"
                                ]
                              },
                              {
                                "required": [
                                  "inline"
                                ]
                              }
                            ],
                            "properties": {
                              "git": {
                                "properties": {
                                  "path": {
                                    "type": "string"
                                  },
                                  "ref": {
                                    "nullable": true,
                                    "type": "string"
                                  },
                                  "secretRef": {
                                    "$ref": "#/Installation/versions/0/schema/openAPIV3Schema/properties/spec/properties/package/properties/chart/properties/secretRef"
                                  },
                                  "url": {
                                    "maxLength": 2048,
                                    "pattern": "^(https?://[^/@]+/|ssh://([^/@:]+@)?[^/@]+/|file:///|[^/@:]+@[^/@:]+:).*$",
                                    "type": "string"
                                  }
                                },
                                "required": [
                                  "url"
                                ],
                                "type": "object"
                              },
                              "http": {
                                "properties": {
                                  "digest": {
                                    "pattern": "^(sha256:)?[0-9a-f]{64}$",
                                    "type": "string"
                                  },
                                  "path": {
                                    "type": "string"
                                  },
                                  "secretRef": {
                                    "$ref": "#/Installation/versions/0/schema/openAPIV3Schema/properties/spec/properties/package/properties/chart/properties/secretRef"
                                  },
                                  "url": {
                                    "maxLength": 2048,
                                    "pattern": "^https?://[^/@]+/.*$",
                                    "type": "string"
                                  }
                                },
                                "required": [
                                  "digest",
                                  "url"
                                ],
                                "type": "object"
                              },
                              "image": {
                                "properties": {
                                  "files": {
                                    "items": {
                                      "type": "string"
                                    },
                                    "maxItems": 64,
                                    "minItems": 1,
                                    "type": "array"
                                  },
                                  "plainHttp": {
                                    "type": "boolean"
                                  },
                                  "secretRef": {
                                    "$ref": "#/Installation/versions/0/schema/openAPIV3Schema/properties/spec/properties/package/properties/chart/properties/secretRef"
                                  },
                                  "url": {
                                    "maxLength": 2048,
                                    "pattern": "^oci://[^/@]+/.+$",
                                    "type": "string"
                                  }
                                },
                                "required": [
                                  "files",
                                  "url"
                                ],
                                "type": "object"
                              },
                              "inline": {
                                "items": {
                                  "type": "object",
                                  "x-kubernetes-preserve-unknown-fields": true
                                },
                                "type": "array"
                              },
                              "objects": {
                                "items": {
                                  "properties": {
                                    "apiVersion": {
                                      "pattern": "^([a-z0-9][-.a-z0-9]*/)?[a-z0-9]+$",
                                      "type": "string"
                                    },
                                    "kind": {
                                      "type": "string"
                                    },
                                    "name": {
                                      "type": "string"
                                    }
                                  },
                                  "required": [
                                    "apiVersion",
                                    "kind",
                                    "name"
                                  ],
                                  "type": "object"
                                },
                                "maxItems": 256,
                                "type": "array"
                              },
                              "oci": {
                                "properties": {
                                  "path": {
                                    "type": "string"
                                  },
                                  "plainHttp": {
                                    "type": "boolean"
                                  },
                                  "secretRef": {
                                    "$ref": "#/Installation/versions/0/schema/openAPIV3Schema/properties/spec/properties/package/properties/chart/properties/secretRef"
                                  },
                                  "url": {
                                    "maxLength": 2048,
                                    "pattern": "^oci://[^/@]+/.+$",
                                    "type": "string"
                                  }
                                },
                                "required": [
                                  "url"
                                ],
                                "type": "object"
                              }
                            },
                            "type": "object"
                          }
                        },
                        "required": [
                          "source"
                        ],
                        "type": "object"
                      },
                      "namespace": {
                        "type": "string"
                      },
                      "noRollback": {
                        "nullable": true,
                        "type": "string"
                      },
                      "offering": {
                        "type": "string"
                      },
                      "parameters": {
                        "items": {
                          "type": "string"
                        },
                        "type": "array"
                      },
                      "patches": {
                        "items": {
                          "properties": {
                            "merge": {
                              "type": "object",
                              "x-kubernetes-preserve-unknown-fields": true
                            },
                            "when": {
                              "type": "string"
                            }
                          },
                          "required": [
                            "merge",
                            "when"
                          ],
                          "type": "object"
                        },
                        "type": "array"
                      },
                      "pauseAfterRestore": {
                        "nullable": true,
                        "properties": {
                          "except": {
                            "items": {
                              "type": "string"
                            },
                            "maxItems": 32,
                            "type": "array"
                          },
                          "kinds": {
                            "items": {
                              "$ref": "#/Installation/versions/0/schema/openAPIV3Schema/properties/spec/properties/package/properties/disposable/items"
                            },
                            "type": "array"
                          }
                        },
                        "type": "object"
                      },
                      "precious": {
                        "items": {
                          "$ref": "#/Installation/versions/0/schema/openAPIV3Schema/properties/spec/properties/package/properties/disposable/items"
                        },
                        "type": "array"
                      },
                      "preset": {
                        "nullable": true,
                        "type": "string"
                      },
                      "secretValues": {
                        "items": {
                          "type": "string"
                        },
                        "type": "array"
                      },
                      "sources": {
                        "items": {
                          "$ref": "#/Installation/versions/0/schema/openAPIV3Schema/properties/spec/properties/package/properties/manifests/properties/source"
                        },
                        "type": "array"
                      },
                      "valueRules": {
                        "items": {
                          "properties": {
                            "expect": {
                              "type": "string"
                            },
                            "message": {
                              "type": "string"
                            }
                          },
                          "required": [
                            "expect",
                            "message"
                          ],
                          "type": "object"
                        },
                        "type": "array"
                      },
                      "values": {
                        "type": "object",
                        "x-kubernetes-preserve-unknown-fields": true
                      },
                      "version": {
                        "type": "string"
                      }
                    },
                    "required": [
                      "namespace",
                      "offering",
                      "version"
                    ],
                    "type": "object"
                  },
                  "releaseName": {
                    "type": "string"
                  },
                  "retry": {
                    "format": "int64",
                    "type": "integer"
                  },
                  "skipHooks": {
                    "type": "boolean"
                  },
                  "sourceDigest": {
                    "nullable": true,
                    "type": "string"
                  },
                  "targetNamespace": {
                    "type": "string"
                  },
                  "timeout": {
                    "nullable": true,
                    "pattern": "^([1-9][0-9]{0,4}[hms]|0[ms]){1,3}$",
                    "type": "string"
                  },
                  "trace": {
                    "nullable": true,
                    "type": "string"
                  },
                  "values": {
                    "type": "object",
                    "x-kubernetes-preserve-unknown-fields": true
                  },
                  "valuesDigest": {
                    "nullable": true,
                    "type": "string"
                  },
                  "valuesFrom": {
                    "items": {
                      "$ref": "#/Addon/versions/0/schema/openAPIV3Schema/properties/spec/properties/valuesFrom/items"
                    },
                    "maxItems": 32,
                    "type": "array"
                  },
                  "withChecks": {
                    "items": {
                      "type": "string"
                    },
                    "maxItems": 32,
                    "type": "array"
                  }
                },
                "required": [
                  "cluster",
                  "goal",
                  "owner",
                  "package",
                  "releaseName",
                  "targetNamespace"
                ],
                "type": "object"
              },
              "status": {
                "nullable": true,
                "properties": {
                  "attempt": {
                    "nullable": true,
                    "properties": {
                      "aim": {
                        "type": "string"
                      },
                      "began": {
                        "format": "date-time",
                        "pattern": "^([0-8][0-9]{3}|9[0-8][0-9]{2}|99[0-8][0-9]|999[0-8])-[0-9]{2}-[0-9]{2}[Tt][0-9]{2}:[0-9]{2}:[0-9]{2}(\\.[0-9]{1,9})?([Zz]|[-+]([01][0-9]|2[0-3]):[0-5][0-9])$",
                        "type": "string"
                      },
                      "cause": {
                        "nullable": true,
                        "type": "string"
                      },
                      "checks": {
                        "items": {
                          "$ref": "#/Application/versions/0/schema/openAPIV3Schema/properties/status/properties/checks/items"
                        },
                        "type": "array"
                      },
                      "ended": {
                        "format": "date-time",
                        "nullable": true,
                        "pattern": "^([0-8][0-9]{3}|9[0-8][0-9]{2}|99[0-8][0-9]|999[0-8])-[0-9]{2}-[0-9]{2}[Tt][0-9]{2}:[0-9]{2}:[0-9]{2}(\\.[0-9]{1,9})?([Zz]|[-+]([01][0-9]|2[0-3]):[0-5][0-9])$",
                        "type": "string"
                      },
                      "failedPods": {
                        "items": {
                          "properties": {
                            "container": {
                              "type": "string"
                            },
                            "events": {
                              "items": {
                                "type": "string"
                              },
                              "type": "array"
                            },
                            "log": {
                              "items": {
                                "type": "string"
                              },
                              "type": "array"
                            },
                            "name": {
                              "type": "string"
                            }
                          },
                          "required": [
                            "container",
                            "name"
                          ],
                          "type": "object"
                        },
                        "type": "array"
                      },
                      "from": {
                        "nullable": true,
                        "type": "string"
                      },
                      "number": {
                        "format": "int64",
                        "type": "integer"
                      },
                      "operation": {
                        "enum": [
                          "Install",
                          "Upgrade",
                          "Uninstall"
                        ],
                        "type": "string"
                      },
                      "stages": {
                        "items": {
                          "properties": {
                            "began": {
                              "format": "date-time",
                              "pattern": "^([0-8][0-9]{3}|9[0-8][0-9]{2}|99[0-8][0-9]|999[0-8])-[0-9]{2}-[0-9]{2}[Tt][0-9]{2}:[0-9]{2}:[0-9]{2}(\\.[0-9]{1,9})?([Zz]|[-+]([01][0-9]|2[0-3]):[0-5][0-9])$",
                              "type": "string"
                            },
                            "stage": {
                              "enum": [
                                "Before",
                                "Apply",
                                "Health",
                                "After",
                                "Rollback"
                              ],
                              "type": "string"
                            }
                          },
                          "required": [
                            "began",
                            "stage"
                          ],
                          "type": "object"
                        },
                        "type": "array"
                      },
                      "state": {
                        "enum": [
                          "Running",
                          "Succeeded",
                          "Failed",
                          "RollingBack",
                          "RolledBack",
                          "Stopped",
                          "Superseded"
                        ],
                        "type": "string"
                      },
                      "to": {
                        "type": "string"
                      },
                      "traceId": {
                        "type": "string"
                      }
                    },
                    "required": [
                      "aim",
                      "began",
                      "number",
                      "operation",
                      "state",
                      "to",
                      "traceId"
                    ],
                    "type": "object"
                  },
                  "brokenSince": {
                    "format": "date-time",
                    "nullable": true,
                    "pattern": "^([0-8][0-9]{3}|9[0-8][0-9]{2}|99[0-8][0-9]|999[0-8])-[0-9]{2}-[0-9]{2}[Tt][0-9]{2}:[0-9]{2}:[0-9]{2}(\\.[0-9]{1,9})?([Zz]|[-+]([01][0-9]|2[0-3]):[0-5][0-9])$",
                    "type": "string"
                  },
                  "change": {
                    "nullable": true,
                    "properties": {
                      "hooks": {
                        "items": {
                          "properties": {
                            "began": {
                              "format": "date-time",
                              "pattern": "^([0-8][0-9]{3}|9[0-8][0-9]{2}|99[0-8][0-9]|999[0-8])-[0-9]{2}-[0-9]{2}[Tt][0-9]{2}:[0-9]{2}:[0-9]{2}(\\.[0-9]{1,9})?([Zz]|[-+]([01][0-9]|2[0-3]):[0-5][0-9])$",
                              "type": "string"
                            },
                            "failed": {
                              "type": "boolean"
                            },
                            "index": {
                              "format": "uint32",
                              "maximum": 4294967295.0,
                              "minimum": 0.0,
                              "type": "integer"
                            },
                            "stage": {
                              "enum": [
                                "PreHooks",
                                "Objects",
                                "PostHooks"
                              ],
                              "type": "string"
                            },
                            "succeeded": {
                              "format": "date-time",
                              "nullable": true,
                              "pattern": "^([0-8][0-9]{3}|9[0-8][0-9]{2}|99[0-8][0-9]|999[0-8])-[0-9]{2}-[0-9]{2}[Tt][0-9]{2}:[0-9]{2}:[0-9]{2}(\\.[0-9]{1,9})?([Zz]|[-+]([01][0-9]|2[0-3]):[0-5][0-9])$",
                              "type": "string"
                            }
                          },
                          "required": [
                            "began",
                            "index",
                            "stage"
                          ],
                          "type": "object"
                        },
                        "type": "array"
                      },
                      "kind": {
                        "enum": [
                          "Install",
                          "Upgrade",
                          "Rollback",
                          "Uninstall"
                        ],
                        "type": "string"
                      },
                      "revision": {
                        "format": "int32",
                        "maximum": 2147483647.0,
                        "minimum": -2147483648.0,
                        "type": "integer"
                      },
                      "secretPaths": {
                        "items": {
                          "type": "string"
                        },
                        "type": "array"
                      },
                      "stage": {
                        "enum": [
                          "PreHooks",
                          "Objects",
                          "PostHooks"
                        ],
                        "type": "string"
                      }
                    },
                    "required": [
                      "kind",
                      "revision",
                      "stage"
                    ],
                    "type": "object"
                  },
                  "checked": {
                    "type": "boolean"
                  },
                  "clusterId": {
                    "nullable": true,
                    "type": "string"
                  },
                  "conditions": {
                    "items": {
                      "$ref": "#/Addon/versions/0/schema/openAPIV3Schema/properties/status/properties/conditions/items"
                    },
                    "type": "array"
                  },
                  "crds": {
                    "items": {
                      "type": "string"
                    },
                    "type": "array"
                  },
                  "crdsFrom": {
                    "nullable": true,
                    "type": "string"
                  },
                  "deadline": {
                    "format": "date-time",
                    "nullable": true,
                    "pattern": "^([0-8][0-9]{3}|9[0-8][0-9]{2}|99[0-8][0-9]|999[0-8])-[0-9]{2}-[0-9]{2}[Tt][0-9]{2}:[0-9]{2}:[0-9]{2}(\\.[0-9]{1,9})?([Zz]|[-+]([01][0-9]|2[0-3]):[0-5][0-9])$",
                    "type": "string"
                  },
                  "drift": {
                    "items": {
                      "properties": {
                        "by": {
                          "items": {
                            "type": "string"
                          },
                          "type": "array"
                        },
                        "fields": {
                          "items": {
                            "type": "string"
                          },
                          "type": "array"
                        },
                        "fighting": {
                          "type": "boolean"
                        },
                        "object": {
                          "$ref": "#/Installation/versions/0/schema/openAPIV3Schema/properties/spec/properties/package/properties/leftovers/items"
                        },
                        "refused": {
                          "format": "int32",
                          "maximum": 65535.0,
                          "minimum": 0.0,
                          "nullable": true,
                          "type": "integer"
                        }
                      },
                      "required": [
                        "object"
                      ],
                      "type": "object"
                    },
                    "type": "array"
                  },
                  "finishedJobs": {
                    "items": {
                      "type": "string"
                    },
                    "type": "array"
                  },
                  "hasWayBack": {
                    "type": "boolean"
                  },
                  "history": {
                    "items": {
                      "properties": {
                        "began": {
                          "format": "date-time",
                          "pattern": "^([0-8][0-9]{3}|9[0-8][0-9]{2}|99[0-8][0-9]|999[0-8])-[0-9]{2}-[0-9]{2}[Tt][0-9]{2}:[0-9]{2}:[0-9]{2}(\\.[0-9]{1,9})?([Zz]|[-+]([01][0-9]|2[0-3]):[0-5][0-9])$",
                          "type": "string"
                        },
                        "cause": {
                          "nullable": true,
                          "type": "string"
                        },
                        "ended": {
                          "format": "date-time",
                          "nullable": true,
                          "pattern": "^([0-8][0-9]{3}|9[0-8][0-9]{2}|99[0-8][0-9]|999[0-8])-[0-9]{2}-[0-9]{2}[Tt][0-9]{2}:[0-9]{2}:[0-9]{2}(\\.[0-9]{1,9})?([Zz]|[-+]([01][0-9]|2[0-3]):[0-5][0-9])$",
                          "type": "string"
                        },
                        "failedPods": {
                          "items": {
                            "$ref": "#/Installation/versions/0/schema/openAPIV3Schema/properties/status/properties/attempt/properties/failedPods/items"
                          },
                          "type": "array"
                        },
                        "from": {
                          "nullable": true,
                          "type": "string"
                        },
                        "number": {
                          "format": "int64",
                          "type": "integer"
                        },
                        "operation": {
                          "enum": [
                            "Install",
                            "Upgrade",
                            "Uninstall"
                          ],
                          "type": "string"
                        },
                        "state": {
                          "enum": [
                            "Running",
                            "Succeeded",
                            "Failed",
                            "RollingBack",
                            "RolledBack",
                            "Stopped",
                            "Superseded"
                          ],
                          "type": "string"
                        },
                        "to": {
                          "type": "string"
                        },
                        "traceId": {
                          "type": "string"
                        }
                      },
                      "required": [
                        "began",
                        "number",
                        "operation",
                        "state",
                        "to",
                        "traceId"
                      ],
                      "type": "object"
                    },
                    "type": "array"
                  },
                  "inventory": {
                    "items": {
                      "$ref": "#/Installation/versions/0/schema/openAPIV3Schema/properties/spec/properties/package/properties/leftovers/items"
                    },
                    "type": "array"
                  },
                  "jobsRetried": {
                    "format": "int64",
                    "nullable": true,
                    "type": "integer"
                  },
                  "lastGood": {
                    "nullable": true,
                    "type": "string"
                  },
                  "message": {
                    "type": "string"
                  },
                  "nextStep": {
                    "nullable": true,
                    "type": "string"
                  },
                  "noWayBack": {
                    "nullable": true,
                    "type": "string"
                  },
                  "notices": {
                    "items": {
                      "type": "string"
                    },
                    "type": "array"
                  },
                  "objects": {
                    "format": "int64",
                    "nullable": true,
                    "type": "integer"
                  },
                  "observedGeneration": {
                    "format": "int64",
                    "nullable": true,
                    "type": "integer"
                  },
                  "phase": {
                    "enum": [
                      "Pending",
                      "Progressing",
                      "Ready",
                      "Failed",
                      "Paused",
                      "Unmanaged",
                      null
                    ],
                    "nullable": true,
                    "type": "string"
                  },
                  "preset": {
                    "nullable": true,
                    "type": "string"
                  },
                  "reason": {
                    "type": "string"
                  },
                  "revision": {
                    "format": "int32",
                    "maximum": 2147483647.0,
                    "minimum": -2147483648.0,
                    "nullable": true,
                    "type": "integer"
                  },
                  "revisionUid": {
                    "nullable": true,
                    "type": "string"
                  },
                  "since": {
                    "format": "date-time",
                    "nullable": true,
                    "pattern": "^([0-8][0-9]{3}|9[0-8][0-9]{2}|99[0-8][0-9]|999[0-8])-[0-9]{2}-[0-9]{2}[Tt][0-9]{2}:[0-9]{2}:[0-9]{2}(\\.[0-9]{1,9})?([Zz]|[-+]([01][0-9]|2[0-3]):[0-5][0-9])$",
                    "type": "string"
                  },
                  "touched": {
                    "type": "boolean"
                  },
                  "unfinishedJobs": {
                    "items": {
                      "$ref": "#/Installation/versions/0/schema/openAPIV3Schema/properties/spec/properties/package/properties/leftovers/items"
                    },
                    "type": "array"
                  },
                  "unhealthy": {
                    "type": "boolean"
                  },
                  "version": {
                    "nullable": true,
                    "type": "string"
                  }
                },
                "type": "object"
              }
            },
            "required": [
              "spec"
            ],
            "type": "object"
          }
        },
        "served": true,
        "storage": true,
        "subresources": {
          "status": {}
        }
      }
    ]
  },
  "Offering": {
    "group": "moorage.dev",
    "names": {
      "categories": [
        "moorage"
      ],
      "kind": "Offering",
      "plural": "offerings",
      "singular": "offering"
    },
    "scope": "Cluster",
    "versions": [
      {
        "additionalPrinterColumns": [
          {
            "jsonPath": ".spec.channels.stable",
            "name": "Stable",
            "type": "string"
          },
          {
            "jsonPath": ".spec.defaultPreset",
            "name": "Preset",
            "type": "string"
          },
          {
            "jsonPath": ".spec.description",
            "name": "Description",
            "type": "string"
          },
          {
            "jsonPath": ".metadata.creationTimestamp",
            "name": "Age",
            "type": "date"
          },
          {
            "jsonPath": ".status.message",
            "name": "Rollout",
            "type": "string"
          }
        ],
        "name": "v1alpha1",
        "schema": {
          "openAPIV3Schema": {
            "properties": {
              "spec": {
                "properties": {
                  "actions": {
                    "additionalProperties": {
                      "$ref": "#/Installation/versions/0/schema/openAPIV3Schema/properties/spec/properties/package/properties/actions/additionalProperties"
                    },
                    "type": "object"
                  },
                  "after": {
                    "items": {
                      "$ref": "#/Addon/versions/0/schema/openAPIV3Schema/properties/spec/properties/after/items"
                    },
                    "maxItems": 32,
                    "type": "array"
                  },
                  "before": {
                    "items": {
                      "$ref": "#/Addon/versions/0/schema/openAPIV3Schema/properties/spec/properties/after/items"
                    },
                    "maxItems": 32,
                    "type": "array"
                  },
                  "channels": {
                    "additionalProperties": {
                      "type": "string"
                    },
                    "type": "object"
                  },
                  "customValues": {
                    "enum": [
                      "Allow",
                      "Deny"
                    ],
                    "type": "string"
                  },
                  "defaultPreset": {
                    "maxLength": 63,
                    "nullable": true,
                    "type": "string"
                  },
                  "dependsOn": {
                    "items": {
                      "type": "string"
                    },
                    "type": "array"
                  },
                  "description": {
                    "type": "string"
                  },
                  "disposable": {
                    "items": {
                      "$ref": "#/Installation/versions/0/schema/openAPIV3Schema/properties/spec/properties/package/properties/disposable/items"
                    },
                    "type": "array"
                  },
                  "externalResources": {
                    "$ref": "#/Installation/versions/0/schema/openAPIV3Schema/properties/spec/properties/package/properties/externalResources"
                  },
                  "facts": {
                    "type": "object",
                    "x-kubernetes-preserve-unknown-fields": true
                  },
                  "filters": {
                    "items": {
                      "type": "string"
                    },
                    "type": "array"
                  },
                  "generators": {
                    "items": {
                      "type": "string"
                    },
                    "type": "array"
                  },
                  "guard": {
                    "items": {
                      "type": "object",
                      "x-kubernetes-preserve-unknown-fields": true
                    },
                    "type": "array"
                  },
                  "ignoreDrift": {
                    "items": {
                      "$ref": "#/Addon/versions/0/schema/openAPIV3Schema/properties/spec/properties/drift/properties/ignore/items"
                    },
                    "maxItems": 64,
                    "type": "array"
                  },
                  "instructions": {
                    "items": {
                      "type": "string"
                    },
                    "type": "array"
                  },
                  "kinds": {
                    "items": {
                      "$ref": "#/Installation/versions/0/schema/openAPIV3Schema/properties/spec/properties/package/properties/kinds/items"
                    },
                    "maxItems": 64,
                    "type": "array"
                  },
                  "leftovers": {
                    "items": {
                      "$ref": "#/Installation/versions/0/schema/openAPIV3Schema/properties/spec/properties/package/properties/leftovers/items"
                    },
                    "type": "array"
                  },
                  "namespace": {
                    "nullable": true,
                    "pattern": "^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$",
                    "type": "string"
                  },
                  "parameterSchemas": {
                    "additionalProperties": {
                      "properties": {
                        "description": {
                          "maxLength": 1024,
                          "type": "string"
                        },
                        "enum": {
                          "items": {
                            "type": "string"
                          },
                          "maxItems": 256,
                          "type": "array"
                        },
                        "maximum": {
                          "format": "int64",
                          "nullable": true,
                          "type": "integer"
                        },
                        "minimum": {
                          "format": "int64",
                          "nullable": true,
                          "type": "integer"
                        },
                        "pattern": {
                          "maxLength": 1024,
                          "nullable": true,
                          "type": "string"
                        },
                        "type": {
                          "enum": [
                            "string",
                            "integer",
                            "number",
                            "boolean",
                            "array",
                            "object",
                            "intOrString",
                            "quantity",
                            null
                          ],
                          "nullable": true,
                          "type": "string"
                        }
                      },
                      "type": "object"
                    },
                    "type": "object"
                  },
                  "parameters": {
                    "items": {
                      "type": "string"
                    },
                    "type": "array"
                  },
                  "patches": {
                    "items": {
                      "$ref": "#/Installation/versions/0/schema/openAPIV3Schema/properties/spec/properties/package/properties/patches/items"
                    },
                    "type": "array"
                  },
                  "pauseAfterRestore": {
                    "$ref": "#/Installation/versions/0/schema/openAPIV3Schema/properties/spec/properties/package/properties/pauseAfterRestore"
                  },
                  "precious": {
                    "items": {
                      "$ref": "#/Installation/versions/0/schema/openAPIV3Schema/properties/spec/properties/package/properties/disposable/items"
                    },
                    "type": "array"
                  },
                  "presets": {
                    "additionalProperties": {
                      "properties": {
                        "after": {
                          "items": {
                            "$ref": "#/Addon/versions/0/schema/openAPIV3Schema/properties/spec/properties/after/items"
                          },
                          "maxItems": 32,
                          "type": "array"
                        },
                        "before": {
                          "items": {
                            "$ref": "#/Addon/versions/0/schema/openAPIV3Schema/properties/spec/properties/after/items"
                          },
                          "maxItems": 32,
                          "type": "array"
                        },
                        "description": {
                          "type": "string"
                        },
                        "facts": {
                          "type": "object",
                          "x-kubernetes-preserve-unknown-fields": true
                        },
                        "filters": {
                          "items": {
                            "type": "string"
                          },
                          "type": "array"
                        },
                        "generators": {
                          "items": {
                            "type": "string"
                          },
                          "type": "array"
                        },
                        "instructions": {
                          "items": {
                            "type": "string"
                          },
                          "type": "array"
                        },
                        "patches": {
                          "items": {
                            "$ref": "#/Installation/versions/0/schema/openAPIV3Schema/properties/spec/properties/package/properties/patches/items"
                          },
                          "type": "array"
                        },
                        "secretValues": {
                          "items": {
                            "type": "string"
                          },
                          "type": "array"
                        },
                        "sources": {
                          "items": {
                            "$ref": "#/Installation/versions/0/schema/openAPIV3Schema/properties/spec/properties/package/properties/manifests/properties/source"
                          },
                          "type": "array"
                        },
                        "valueRules": {
                          "items": {
                            "$ref": "#/Installation/versions/0/schema/openAPIV3Schema/properties/spec/properties/package/properties/valueRules/items"
                          },
                          "type": "array"
                        },
                        "values": {
                          "type": "object",
                          "x-kubernetes-preserve-unknown-fields": true
                        }
                      },
                      "type": "object"
                    },
                    "type": "object"
                  },
                  "rollout": {
                    "$ref": "#/Addon/versions/0/schema/openAPIV3Schema/properties/spec/properties/rollout"
                  },
                  "secretValues": {
                    "items": {
                      "type": "string"
                    },
                    "type": "array"
                  },
                  "sources": {
                    "items": {
                      "$ref": "#/Installation/versions/0/schema/openAPIV3Schema/properties/spec/properties/package/properties/manifests/properties/source"
                    },
                    "type": "array"
                  },
                  "upgrades": {
                    "properties": {
                      "stepBy": {
                        "enum": [
                          "Minor",
                          "Major",
                          null
                        ],
                        "nullable": true,
                        "type": "string"
                      }
                    },
                    "type": "object"
                  },
                  "valueRules": {
                    "items": {
                      "$ref": "#/Installation/versions/0/schema/openAPIV3Schema/properties/spec/properties/package/properties/valueRules/items"
                    },
                    "type": "array"
                  },
                  "versions": {
                    "items": {
                      "properties": {
                        "chart": {
                          "$ref": "#/Installation/versions/0/schema/openAPIV3Schema/properties/spec/properties/package/properties/chart"
                        },
                        "deprecated": {
                          "$ref": "#/Addon/versions/0/schema/openAPIV3Schema/properties/status/properties/deprecated"
                        },
                        "from": {
                          "nullable": true,
                          "type": "string"
                        },
                        "kubernetes": {
                          "nullable": true,
                          "type": "string"
                        },
                        "manifests": {
                          "nullable": true,
                          "oneOf": [
                            {
                              "required": [
                                "git"
                              ]
                            },
                            {
                              "required": [
                                "oci"
                              ]
                            },
                            {
                              "required": [
                                "image"
                              ]
                            },
                            {
                              "required": [
                                "http"
                              ]
                            },
                            {
                              "required": [
                                "objects"
                              ]
                            },
                            {
                              "required": [
                                "inline"
                              ]
                            }
                          ],
                          "properties": {
                            "git": {
                              "$ref": "#/Installation/versions/0/schema/openAPIV3Schema/properties/spec/properties/package/properties/manifests/properties/source/properties/git"
                            },
                            "http": {
                              "$ref": "#/Installation/versions/0/schema/openAPIV3Schema/properties/spec/properties/package/properties/manifests/properties/source/properties/http"
                            },
                            "image": {
                              "$ref": "#/Installation/versions/0/schema/openAPIV3Schema/properties/spec/properties/package/properties/manifests/properties/source/properties/image"
                            },
                            "inline": {
                              "items": {
                                "type": "object",
                                "x-kubernetes-preserve-unknown-fields": true
                              },
                              "type": "array"
                            },
                            "objects": {
                              "items": {
                                "$ref": "#/Installation/versions/0/schema/openAPIV3Schema/properties/spec/properties/package/properties/manifests/properties/source/properties/objects/items"
                              },
                              "maxItems": 256,
                              "type": "array"
                            },
                            "oci": {
                              "$ref": "#/Installation/versions/0/schema/openAPIV3Schema/properties/spec/properties/package/properties/manifests/properties/source/properties/oci"
                            }
                          },
                          "type": "object"
                        },
                        "noRollback": {
                          "nullable": true,
                          "type": "string"
                        },
                        "values": {
                          "type": "object",
                          "x-kubernetes-preserve-unknown-fields": true
                        },
                        "version": {
                          "maxLength": 63,
                          "minLength": 1,
                          "type": "string"
                        }
                      },
                      "required": [
                        "version"
                      ],
                      "type": "object",
                      "x-kubernetes-validations": [
                        {
                          "rule": "has(self.chart) != has(self.manifests)"
                        }
                      ]
                    },
                    "maxItems": 256,
                    "type": "array",
                    "x-kubernetes-list-map-keys": [
                      "version"
                    ],
                    "x-kubernetes-list-type": "map"
                  }
                },
                "required": [
                  "versions"
                ],
                "type": "object",
                "x-kubernetes-validations": [
                  {
                    "rule": "!has(self.defaultPreset) || (has(self.presets) && self.defaultPreset in self.presets)"
                  }
                ]
              },
              "status": {
                "nullable": true,
                "properties": {
                  "channels": {
                    "additionalProperties": {
                      "properties": {
                        "began": {
                          "format": "date-time",
                          "pattern": "^([0-8][0-9]{3}|9[0-8][0-9]{2}|99[0-8][0-9]|999[0-8])-[0-9]{2}-[0-9]{2}[Tt][0-9]{2}:[0-9]{2}:[0-9]{2}(\\.[0-9]{1,9})?([Zz]|[-+]([01][0-9]|2[0-3]):[0-5][0-9])$",
                          "type": "string"
                        },
                        "conditions": {
                          "items": {
                            "$ref": "#/Addon/versions/0/schema/openAPIV3Schema/properties/status/properties/conditions/items"
                          },
                          "type": "array"
                        },
                        "deadline": {
                          "format": "date-time",
                          "nullable": true,
                          "pattern": "^([0-8][0-9]{3}|9[0-8][0-9]{2}|99[0-8][0-9]|999[0-8])-[0-9]{2}-[0-9]{2}[Tt][0-9]{2}:[0-9]{2}:[0-9]{2}(\\.[0-9]{1,9})?([Zz]|[-+]([01][0-9]|2[0-3]):[0-5][0-9])$",
                          "type": "string"
                        },
                        "failures": {
                          "items": {
                            "type": "string"
                          },
                          "type": "array"
                        },
                        "from": {
                          "nullable": true,
                          "type": "string"
                        },
                        "id": {
                          "type": "string"
                        },
                        "isRollback": {
                          "type": "boolean"
                        },
                        "message": {
                          "type": "string"
                        },
                        "nextStep": {
                          "nullable": true,
                          "type": "string"
                        },
                        "number": {
                          "format": "int64",
                          "type": "integer"
                        },
                        "observedGeneration": {
                          "format": "int64",
                          "nullable": true,
                          "type": "integer"
                        },
                        "phase": {
                          "enum": [
                            "Pending",
                            "Progressing",
                            "Ready",
                            "Failed",
                            "Paused",
                            "Unmanaged",
                            null
                          ],
                          "nullable": true,
                          "type": "string"
                        },
                        "progressed": {
                          "format": "date-time",
                          "pattern": "^([0-8][0-9]{3}|9[0-8][0-9]{2}|99[0-8][0-9]|999[0-8])-[0-9]{2}-[0-9]{2}[Tt][0-9]{2}:[0-9]{2}:[0-9]{2}(\\.[0-9]{1,9})?([Zz]|[-+]([01][0-9]|2[0-3]):[0-5][0-9])$",
                          "type": "string"
                        },
                        "reason": {
                          "type": "string"
                        },
                        "requests": {
                          "properties": {
                            "approved": {
                              "format": "uint16",
                              "maximum": 65535.0,
                              "minimum": 0.0,
                              "type": "integer"
                            },
                            "approvedNow": {
                              "format": "uint16",
                              "maximum": 65535.0,
                              "minimum": 0.0,
                              "type": "integer"
                            },
                            "downgrade": {
                              "type": "boolean"
                            },
                            "halt": {
                              "type": "boolean"
                            },
                            "ignoredFailures": {
                              "items": {
                                "type": "string"
                              },
                              "type": "array"
                            },
                            "rollout": {
                              "type": "string"
                            }
                          },
                          "type": "object"
                        },
                        "since": {
                          "format": "date-time",
                          "nullable": true,
                          "pattern": "^([0-8][0-9]{3}|9[0-8][0-9]{2}|99[0-8][0-9]|999[0-8])-[0-9]{2}-[0-9]{2}[Tt][0-9]{2}:[0-9]{2}:[0-9]{2}(\\.[0-9]{1,9})?([Zz]|[-+]([01][0-9]|2[0-3]):[0-5][0-9])$",
                          "type": "string"
                        },
                        "state": {
                          "enum": [
                            "Progressing",
                            "Waiting",
                            "Halted",
                            "Succeeded",
                            "Superseded"
                          ],
                          "type": "string"
                        },
                        "version": {
                          "type": "string"
                        },
                        "waves": {
                          "items": {
                            "properties": {
                              "addons": {
                                "format": "uint32",
                                "maximum": 4294967295.0,
                                "minimum": 0.0,
                                "type": "integer"
                              },
                              "number": {
                                "format": "uint16",
                                "maximum": 65535.0,
                                "minimum": 0.0,
                                "type": "integer"
                              },
                              "ready": {
                                "format": "uint32",
                                "maximum": 4294967295.0,
                                "minimum": 0.0,
                                "type": "integer"
                              },
                              "settled": {
                                "format": "date-time",
                                "nullable": true,
                                "pattern": "^([0-8][0-9]{3}|9[0-8][0-9]{2}|99[0-8][0-9]|999[0-8])-[0-9]{2}-[0-9]{2}[Tt][0-9]{2}:[0-9]{2}:[0-9]{2}(\\.[0-9]{1,9})?([Zz]|[-+]([01][0-9]|2[0-3]):[0-5][0-9])$",
                                "type": "string"
                              },
                              "state": {
                                "enum": [
                                  "Queued",
                                  "AwaitingApproval",
                                  "AwaitingWindow",
                                  "Progressing",
                                  "Soaking",
                                  "Passed",
                                  "Failed"
                                ],
                                "type": "string"
                              }
                            },
                            "required": [
                              "addons",
                              "number",
                              "ready",
                              "state"
                            ],
                            "type": "object"
                          },
                          "type": "array"
                        }
                      },
                      "required": [
                        "began",
                        "id",
                        "number",
                        "progressed",
                        "state",
                        "version"
                      ],
                      "type": "object"
                    },
                    "type": "object"
                  },
                  "conditions": {
                    "items": {
                      "$ref": "#/Addon/versions/0/schema/openAPIV3Schema/properties/status/properties/conditions/items"
                    },
                    "type": "array"
                  },
                  "deadline": {
                    "format": "date-time",
                    "nullable": true,
                    "pattern": "^([0-8][0-9]{3}|9[0-8][0-9]{2}|99[0-8][0-9]|999[0-8])-[0-9]{2}-[0-9]{2}[Tt][0-9]{2}:[0-9]{2}:[0-9]{2}(\\.[0-9]{1,9})?([Zz]|[-+]([01][0-9]|2[0-3]):[0-5][0-9])$",
                    "type": "string"
                  },
                  "message": {
                    "type": "string"
                  },
                  "nextStep": {
                    "nullable": true,
                    "type": "string"
                  },
                  "observedGeneration": {
                    "format": "int64",
                    "nullable": true,
                    "type": "integer"
                  },
                  "phase": {
                    "enum": [
                      "Pending",
                      "Progressing",
                      "Ready",
                      "Failed",
                      "Paused",
                      "Unmanaged",
                      null
                    ],
                    "nullable": true,
                    "type": "string"
                  },
                  "reason": {
                    "type": "string"
                  },
                  "since": {
                    "format": "date-time",
                    "nullable": true,
                    "pattern": "^([0-8][0-9]{3}|9[0-8][0-9]{2}|99[0-8][0-9]|999[0-8])-[0-9]{2}-[0-9]{2}[Tt][0-9]{2}:[0-9]{2}:[0-9]{2}(\\.[0-9]{1,9})?([Zz]|[-+]([01][0-9]|2[0-3]):[0-5][0-9])$",
                    "type": "string"
                  }
                },
                "type": "object"
              }
            },
            "required": [
              "spec"
            ],
            "type": "object"
          }
        },
        "served": true,
        "storage": true,
        "subresources": {
          "status": {}
        }
      }
    ]
  },
  "Sync": {
    "group": "moorage.dev",
    "names": {
      "categories": [
        "moorage"
      ],
      "kind": "Sync",
      "plural": "syncs",
      "singular": "sync"
    },
    "scope": "Namespaced",
    "versions": [
      {
        "additionalPrinterColumns": [
          {
            "jsonPath": ".status.revision",
            "name": "Revision",
            "type": "string"
          },
          {
            "jsonPath": ".status.running",
            "name": "Running",
            "type": "string"
          },
          {
            "jsonPath": ".status.phase",
            "name": "Phase",
            "type": "string"
          },
          {
            "jsonPath": ".status.ready",
            "name": "Ready",
            "type": "string"
          },
          {
            "jsonPath": ".metadata.creationTimestamp",
            "name": "Age",
            "type": "date"
          },
          {
            "jsonPath": ".status.message",
            "name": "Message",
            "type": "string"
          }
        ],
        "name": "v1alpha1",
        "schema": {
          "openAPIV3Schema": {
            "properties": {
              "spec": {
                "properties": {
                  "abandonResources": {
                    "type": "boolean"
                  },
                  "abandonedOn": {
                    "items": {
                      "type": "string"
                    },
                    "type": "array"
                  },
                  "adopt": {
                    "items": {
                      "$ref": "#/Addon/versions/0/schema/openAPIV3Schema/properties/spec/properties/adopt/items"
                    },
                    "type": "array"
                  },
                  "after": {
                    "items": {
                      "$ref": "#/Addon/versions/0/schema/openAPIV3Schema/properties/spec/properties/after/items"
                    },
                    "maxItems": 32,
                    "type": "array"
                  },
                  "allowDeleting": {
                    "items": {
                      "type": "string"
                    },
                    "type": "array"
                  },
                  "allowEmpty": {
                    "type": "boolean"
                  },
                  "allowReplacing": {
                    "items": {
                      "type": "string"
                    },
                    "type": "array"
                  },
                  "before": {
                    "items": {
                      "$ref": "#/Addon/versions/0/schema/openAPIV3Schema/properties/spec/properties/after/items"
                    },
                    "maxItems": 32,
                    "type": "array"
                  },
                  "clusters": {
                    "$ref": "#/Addon/versions/0/schema/openAPIV3Schema/properties/spec/properties/clusters"
                  },
                  "deletionPolicy": {
                    "default": "Release",
                    "enum": [
                      "Release",
                      "Uninstall"
                    ],
                    "type": "string"
                  },
                  "dependsOn": {
                    "items": {
                      "type": "string"
                    },
                    "type": "array"
                  },
                  "drift": {
                    "$ref": "#/Addon/versions/0/schema/openAPIV3Schema/properties/spec/properties/drift"
                  },
                  "forceVersion": {
                    "nullable": true,
                    "type": "string"
                  },
                  "guard": {
                    "enum": [
                      "Keep",
                      "Remove"
                    ],
                    "type": "string"
                  },
                  "interval": {
                    "nullable": true,
                    "pattern": "^([1-9][0-9]{0,4}[hms]|0[ms]){1,3}$",
                    "type": "string"
                  },
                  "management": {
                    "default": "Managed",
                    "enum": [
                      "Managed",
                      "Paused",
                      "Unmanaged"
                    ],
                    "type": "string"
                  },
                  "onFailure": {
                    "enum": [
                      "RollBack",
                      "KeepTrying"
                    ],
                    "type": "string"
                  },
                  "overrides": {
                    "items": {
                      "$ref": "#/Addon/versions/0/schema/openAPIV3Schema/properties/spec/properties/overrides/items"
                    },
                    "maxItems": 64,
                    "type": "array"
                  },
                  "prune": {
                    "type": "boolean"
                  },
                  "releasedFrom": {
                    "items": {
                      "type": "string"
                    },
                    "type": "array"
                  },
                  "retry": {
                    "format": "int64",
                    "type": "integer"
                  },
                  "rollout": {
                    "$ref": "#/Addon/versions/0/schema/openAPIV3Schema/properties/spec/properties/rollout"
                  },
                  "skipHooks": {
                    "type": "boolean"
                  },
                  "source": {
                    "$ref": "#/Installation/versions/0/schema/openAPIV3Schema/properties/spec/properties/package/properties/manifests/properties/source"
                  },
                  "targetNamespace": {
                    "maxLength": 63,
                    "nullable": true,
                    "pattern": "^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$",
                    "type": "string"
                  },
                  "timeout": {
                    "nullable": true,
                    "pattern": "^([1-9][0-9]{0,4}[hms]|0[ms]){1,3}$",
                    "type": "string"
                  },
                  "uninstalledFrom": {
                    "items": {
                      "$ref": "#/Addon/versions/0/schema/openAPIV3Schema/properties/spec/properties/uninstalledFrom/items"
                    },
                    "type": "array"
                  },
                  "values": {
                    "type": "object",
                    "x-kubernetes-preserve-unknown-fields": true
                  },
                  "valuesFrom": {
                    "items": {
                      "$ref": "#/Addon/versions/0/schema/openAPIV3Schema/properties/spec/properties/valuesFrom/items"
                    },
                    "maxItems": 32,
                    "type": "array"
                  },
                  "webhook": {
                    "nullable": true,
                    "properties": {
                      "secretRef": {
                        "properties": {
                          "name": {
                            "type": "string"
                          }
                        },
                        "required": [
                          "name"
                        ],
                        "type": "object"
                      }
                    },
                    "required": [
                      "secretRef"
                    ],
                    "type": "object"
                  },
                  "withChecks": {
                    "items": {
                      "type": "string"
                    },
                    "maxItems": 32,
                    "type": "array"
                  }
                },
                "required": [
                  "source"
                ],
                "type": "object",
                "x-kubernetes-validations": [
                  {
                    "rule": "has(self.targetNamespace) == has(oldSelf.targetNamespace) && (!has(self.targetNamespace) || self.targetNamespace == oldSelf.targetNamespace)"
                  }
                ]
              },
              "status": {
                "nullable": true,
                "properties": {
                  "changes": {
                    "items": {
                      "$ref": "#/Addon/versions/0/schema/openAPIV3Schema/properties/status/properties/changes/items"
                    },
                    "type": "array"
                  },
                  "clusters": {
                    "items": {
                      "$ref": "#/Addon/versions/0/schema/openAPIV3Schema/properties/status/properties/clusters/items"
                    },
                    "type": "array"
                  },
                  "conditions": {
                    "items": {
                      "$ref": "#/Addon/versions/0/schema/openAPIV3Schema/properties/status/properties/conditions/items"
                    },
                    "type": "array"
                  },
                  "deadline": {
                    "format": "date-time",
                    "nullable": true,
                    "pattern": "^([0-8][0-9]{3}|9[0-8][0-9]{2}|99[0-8][0-9]|999[0-8])-[0-9]{2}-[0-9]{2}[Tt][0-9]{2}:[0-9]{2}:[0-9]{2}(\\.[0-9]{1,9})?([Zz]|[-+]([01][0-9]|2[0-3]):[0-5][0-9])$",
                    "type": "string"
                  },
                  "history": {
                    "items": {
                      "$ref": "#/Addon/versions/0/schema/openAPIV3Schema/properties/status/properties/history/items"
                    },
                    "type": "array"
                  },
                  "message": {
                    "type": "string"
                  },
                  "nextStep": {
                    "nullable": true,
                    "type": "string"
                  },
                  "observedGeneration": {
                    "format": "int64",
                    "nullable": true,
                    "type": "integer"
                  },
                  "phase": {
                    "enum": [
                      "Pending",
                      "Progressing",
                      "Ready",
                      "Failed",
                      "Paused",
                      "Unmanaged",
                      null
                    ],
                    "nullable": true,
                    "type": "string"
                  },
                  "ready": {
                    "type": "string"
                  },
                  "reason": {
                    "type": "string"
                  },
                  "refreshed": {
                    "nullable": true,
                    "type": "string"
                  },
                  "removal": {
                    "$ref": "#/Addon/versions/0/schema/openAPIV3Schema/properties/status/properties/removal"
                  },
                  "revision": {
                    "nullable": true,
                    "type": "string"
                  },
                  "rollout": {
                    "$ref": "#/Addon/versions/0/schema/openAPIV3Schema/properties/status/properties/rollout"
                  },
                  "running": {
                    "type": "string"
                  },
                  "since": {
                    "format": "date-time",
                    "nullable": true,
                    "pattern": "^([0-8][0-9]{3}|9[0-8][0-9]{2}|99[0-8][0-9]|999[0-8])-[0-9]{2}-[0-9]{2}[Tt][0-9]{2}:[0-9]{2}:[0-9]{2}(\\.[0-9]{1,9})?([Zz]|[-+]([01][0-9]|2[0-3]):[0-5][0-9])$",
                    "type": "string"
                  }
                },
                "type": "object"
              }
            },
            "required": [
              "spec"
            ],
            "type": "object",
            "x-kubernetes-validations": [
              {
                "rule": "self.metadata.name.matches('^[-a-z0-9]{1,53}$')"
              }
            ]
          }
        },
        "served": true,
        "storage": true,
        "subresources": {
          "status": {}
        }
      }
    ]
  },
  "Tenant": {
    "group": "moorage.dev",
    "names": {
      "categories": [
        "moorage"
      ],
      "kind": "Tenant",
      "plural": "tenants",
      "singular": "tenant"
    },
    "scope": "Cluster",
    "versions": [
      {
        "additionalPrinterColumns": [
          {
            "jsonPath": ".status.phase",
            "name": "Phase",
            "type": "string"
          },
          {
            "jsonPath": ".status.addons",
            "name": "Addons",
            "type": "integer"
          },
          {
            "jsonPath": ".status.syncs",
            "name": "Syncs",
            "type": "integer"
          },
          {
            "jsonPath": ".status.clusters",
            "name": "Clusters",
            "type": "integer"
          },
          {
            "jsonPath": ".metadata.creationTimestamp",
            "name": "Age",
            "type": "date"
          },
          {
            "jsonPath": ".status.message",
            "name": "Message",
            "type": "string"
          }
        ],
        "name": "v1alpha1",
        "schema": {
          "openAPIV3Schema": {
            "properties": {
              "spec": {
                "properties": {
                  "acceptSharedIdentity": {
                    "type": "boolean"
                  },
                  "adoptNamespace": {
                    "type": "boolean"
                  },
                  "allowedFolders": {
                    "items": {
                      "pattern": "^/",
                      "type": "string"
                    },
                    "maxItems": 32,
                    "type": "array"
                  },
                  "allowedImages": {
                    "items": {
                      "maxLength": 256,
                      "pattern": "^[^\\s,]+$",
                      "type": "string"
                    },
                    "maxItems": 32,
                    "type": "array"
                  },
                  "allowedNetworks": {
                    "items": {
                      "maxLength": 64,
                      "type": "string"
                    },
                    "maxItems": 32,
                    "type": "array"
                  },
                  "credentials": {
                    "items": {
                      "properties": {
                        "expires": {
                          "format": "date-time",
                          "pattern": "^[0-9]{4}-[0-9]{2}-[0-9]{2}[Tt][0-9]{2}:[0-9]{2}:[0-9]{2}(\\.[0-9]{1,9})?([Zz]|[-+]([01][0-9]|2[0-3]):[0-5][0-9])$",
                          "type": "string"
                        },
                        "name": {
                          "maxLength": 63,
                          "pattern": "^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$",
                          "type": "string"
                        },
                        "renewalSeconds": {
                          "format": "uint32",
                          "maximum": 4294967295.0,
                          "minimum": 0.0,
                          "nullable": true,
                          "type": "integer"
                        },
                        "role": {
                          "enum": [
                            "Admin",
                            "Viewer"
                          ],
                          "type": "string"
                        }
                      },
                      "required": [
                        "expires",
                        "name",
                        "role"
                      ],
                      "type": "object"
                    },
                    "maxItems": 256,
                    "type": "array"
                  },
                  "description": {
                    "maxLength": 256,
                    "type": "string"
                  },
                  "grants": {
                    "items": {
                      "type": "string"
                    },
                    "type": "array"
                  },
                  "localOfferings": {
                    "items": {
                      "type": "string"
                    },
                    "type": "array"
                  },
                  "members": {
                    "items": {
                      "properties": {
                        "kind": {
                          "enum": [
                            "User",
                            "Group"
                          ],
                          "type": "string"
                        },
                        "name": {
                          "maxLength": 253,
                          "minLength": 1,
                          "type": "string"
                        },
                        "role": {
                          "enum": [
                            "Admin",
                            "Viewer"
                          ],
                          "type": "string"
                        }
                      },
                      "required": [
                        "kind",
                        "name",
                        "role"
                      ],
                      "type": "object"
                    },
                    "maxItems": 256,
                    "type": "array"
                  },
                  "offerings": {
                    "items": {
                      "type": "string"
                    },
                    "nullable": true,
                    "type": "array"
                  },
                  "quota": {
                    "properties": {
                      "addons": {
                        "format": "uint16",
                        "maximum": 65535.0,
                        "minimum": 0.0,
                        "nullable": true,
                        "type": "integer"
                      },
                      "clusters": {
                        "format": "uint16",
                        "maximum": 65535.0,
                        "minimum": 0.0,
                        "nullable": true,
                        "type": "integer"
                      },
                      "pods": {
                        "format": "uint16",
                        "maximum": 65535.0,
                        "minimum": 0.0,
                        "nullable": true,
                        "type": "integer"
                      },
                      "processorPercent": {
                        "format": "uint16",
                        "maximum": 65535.0,
                        "minimum": 1.0,
                        "nullable": true,
                        "type": "integer"
                      },
                      "sourceMiB": {
                        "format": "uint16",
                        "maximum": 65535.0,
                        "minimum": 0.0,
                        "nullable": true,
                        "type": "integer"
                      },
                      "storedMiB": {
                        "format": "uint16",
                        "maximum": 65535.0,
                        "minimum": 0.0,
                        "nullable": true,
                        "type": "integer"
                      },
                      "syncs": {
                        "format": "uint16",
                        "maximum": 65535.0,
                        "minimum": 0.0,
                        "nullable": true,
                        "type": "integer"
                      },
                      "writeMiBPerMinute": {
                        "format": "uint16",
                        "maximum": 65535.0,
                        "minimum": 1.0,
                        "nullable": true,
                        "type": "integer"
                      }
                    },
                    "type": "object"
                  },
                  "suspended": {
                    "type": "boolean"
                  }
                },
                "type": "object",
                "x-kubernetes-validations": [
                  {
                    "rule": "!has(self.grants) || size(self.grants) == 0 || (has(self.acceptSharedIdentity) && self.acceptSharedIdentity)"
                  }
                ]
              },
              "status": {
                "nullable": true,
                "properties": {
                  "addons": {
                    "default": 0,
                    "format": "uint",
                    "minimum": 0.0,
                    "type": "integer"
                  },
                  "clusters": {
                    "default": 0,
                    "format": "uint",
                    "minimum": 0.0,
                    "type": "integer"
                  },
                  "conditions": {
                    "items": {
                      "$ref": "#/Addon/versions/0/schema/openAPIV3Schema/properties/status/properties/conditions/items"
                    },
                    "type": "array"
                  },
                  "deadline": {
                    "format": "date-time",
                    "nullable": true,
                    "pattern": "^([0-8][0-9]{3}|9[0-8][0-9]{2}|99[0-8][0-9]|999[0-8])-[0-9]{2}-[0-9]{2}[Tt][0-9]{2}:[0-9]{2}:[0-9]{2}(\\.[0-9]{1,9})?([Zz]|[-+]([01][0-9]|2[0-3]):[0-5][0-9])$",
                    "type": "string"
                  },
                  "message": {
                    "type": "string"
                  },
                  "nextStep": {
                    "nullable": true,
                    "type": "string"
                  },
                  "observedGeneration": {
                    "format": "int64",
                    "nullable": true,
                    "type": "integer"
                  },
                  "phase": {
                    "enum": [
                      "Pending",
                      "Progressing",
                      "Ready",
                      "Failed",
                      "Paused",
                      "Unmanaged",
                      null
                    ],
                    "nullable": true,
                    "type": "string"
                  },
                  "reason": {
                    "type": "string"
                  },
                  "since": {
                    "format": "date-time",
                    "nullable": true,
                    "pattern": "^([0-8][0-9]{3}|9[0-8][0-9]{2}|99[0-8][0-9]|999[0-8])-[0-9]{2}-[0-9]{2}[Tt][0-9]{2}:[0-9]{2}:[0-9]{2}(\\.[0-9]{1,9})?([Zz]|[-+]([01][0-9]|2[0-3]):[0-5][0-9])$",
                    "type": "string"
                  },
                  "storedMiB": {
                    "format": "uint32",
                    "maximum": 4294967295.0,
                    "minimum": 0.0,
                    "nullable": true,
                    "type": "integer"
                  },
                  "syncs": {
                    "default": 0,
                    "format": "uint",
                    "minimum": 0.0,
                    "type": "integer"
                  }
                },
                "type": "object"
              }
            },
            "required": [
              "spec"
            ],
            "type": "object",
            "x-kubernetes-validations": [
              {
                "rule": "self.metadata.name.matches('^[-a-z0-9]{1,63}$')"
              }
            ]
          }
        },
        "served": true,
        "storage": true,
        "subresources": {
          "status": {}
        }
      }
    ]
  }
}
