# For checks.sh, which runs them on shared libraries that were built with other options.
foreach name : ['app_job', 'refusals']
  executable(name, name + '.c', dependencies: nntrainer_c_dep)
endforeach
