load_from:
  - python_module:
      module_name: cascade_dag.definitions
      location_name: cascade_dag
