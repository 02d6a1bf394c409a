import sys

from fitline.workers.child import main

main(preload=sys.argv[1:])
