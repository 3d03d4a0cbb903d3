# The CUDA toolkit is not free, so it is used only under: rpmbuild --with cuda
%bcond_with cuda

Name:           weir
Version:        0.2.0
Release:        1%{?dist}
Summary:        Tensor copies and stream ordering for GPUs
License:        Apache-2.0
Source0:        %{name}-%{version}.tar.gz
ExclusiveArch:  x86_64 aarch64

BuildRequires:  gcc
BuildRequires:  gcc-c++
BuildRequires:  make
BuildRequires:  pkgconfig
BuildRequires:  python3-devel >= 3.11
BuildRequires:  python3-numpy
BuildRequires:  hipcc
BuildRequires:  rocm-hip-devel
%if %{with cuda}
BuildRequires:  cuda-toolkit >= 12
%endif
Requires:       %{name}-libs%{?_isa} = %{version}-%{release}

%global about %{expand:weir is a C library that moves tensors and orders work on CUDA, HIP and the
CPU. It opens a GPU's driver on first use, and works without one.}

%description
%{about}

This package has the weir command, which lists devices, measures copies, and
runs and explains HLO modules and saved plans. It also has weir-conformance,
which tests a device or a backend.

%package libs
Summary:        Shared libraries of weir

%description libs
%{about}

This package has the shared libraries, with the GPU kernels.

%package devel
Summary:        Development files for weir
Requires:       %{name}-libs%{?_isa} = %{version}-%{release}

%description devel
%{about}

This package has the headers, the manual and the examples.

%package pjrt-plugin
Summary:        PJRT plugin for weir's devices
Requires:       %{name}-libs%{?_isa} = %{version}-%{release}

%description pjrt-plugin
%{about}

This package has the plugin that offers weir's devices, buffers and transfers
to PJRT clients such as JAX.

%package -n python3-%{name}
Summary:        Python package of weir

%description -n python3-%{name}
%{about}

This package has the Python package, which takes the tensors of PyTorch, JAX,
CuPy and NumPy, offloads models, and loads and saves checkpoints.

%prep
%autosetup

%build
# To name a list of architectures, even the default one, makes a lack of kernels an error.
# LT_SYS_LIBRARY_PATH tells Libtool that lib64 needs no rpath.
%configure --disable-static --docdir=%{_docdir}/%{name} --with-hip-arch \
    --with-python PYTHON=%{__python3} \
    %{?with_cuda:--with-cuda-arch} %{!?with_cuda:--without-cuda} LT_SYS_LIBRARY_PATH=%{_libdir}:
%make_build all python

%install
%make_install install-python pythondir=%{python3_sitearch}
find %{buildroot} -name '*.la' -delete

%check
%make_build check

%files
%{_bindir}/weir
%{_bindir}/weir-conformance
%{_libexecdir}/weir/
%{_mandir}/man1/weir*.1*

%files libs
%license COPYING
%{_libdir}/libweir.so.0*
%{_libdir}/libweir-pjrt.so.0*

%files devel
%{_includedir}/weir/
%{_libdir}/libweir.so
%{_libdir}/libweir-pjrt.so
%{_libdir}/cmake/weir/
%{_libdir}/pkgconfig/weir*.pc
%{_mandir}/man3/weir*.3*
%{_datadir}/weir/
%doc %{_docdir}/%{name}/

%files pjrt-plugin
%{_libdir}/weir/

%files -n python3-%{name}
%license COPYING
%{python3_sitearch}/weir/
%{python3_sitearch}/libweir-%{version}.dist-info/

%changelog
* Sat Jan 02 2027 The weir project <weir@example.org> - 0.2.0-1
- See CHANGELOG.md.

* Fri Dec 25 2026 The weir project <weir@example.org> - 0.1.0-1
- First release
