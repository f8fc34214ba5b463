from cascade_dag.cli import main

main()
