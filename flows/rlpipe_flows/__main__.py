from rlpipe_flows.cli import main

raise SystemExit(main())
