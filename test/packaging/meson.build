# An application that has nntrainer-c as a subproject. scripts/check_packaging.sh adds the wrap file and the source.
project('application', 'c', default_options: ['c_std=c11'])
executable('embed', 'embed.c', dependencies: dependency('nntrainer-c', fallback: 'nntrainer-c'))
