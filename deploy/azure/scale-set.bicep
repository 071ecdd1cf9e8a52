// Celery workers on a scale set that `jobweir drive` sizes, and the roles for it. This compiles, but has never been deployed.
// Give it a resource group of its own, and add no autoscale setting: `drive` must be the only one to size the set.

@maxLength(40)
param name string = 'workers'
param location string = resourceGroup().location

@description('Cannot be changed later. Flexible takes far wider rights: see the roles below.')
param orchestrationMode 'Uniform' | 'Flexible' = 'Uniform'

@description('0 for a new set. Every deployment sets the capacity, and a lower one deletes VMs, busy or not. So to redeploy, stop `jobweir drive` and pass the current `sku.capacity`.')
@minValue(0)
@maxValue(1000)
param capacity int

param vmSize string = 'Standard_D2s_v5'

@description('A Linux image with cloud-init, systemd and sudo')
param imageReference object = { publisher: 'Canonical', offer: 'ubuntu-24_04-lts', sku: 'server', version: 'latest' }

@description('The VMs get no public address, so the subnet needs its own way out, such as a NAT gateway')
param subnetId string

param adminUsername string = 'azureuser'
param sshPublicKey string

@description('A user-assigned identity with which the VMs fetch their secrets. Never that of `jobweir drive`.')
param workerIdentityId string = ''

@description('The object id of the identity that `jobweir drive` logs in as')
param drivePrincipalId string

@description('Shell lines that root runs at first boot, to install the worker in /opt/worker. They are stored in the clear, so hold no secret: let them fetch secrets into /etc/worker/env as NAME=VALUE lines.')
param setupCommands string[] = []

@description('The worker, word by word, such as ["/opt/worker/bin/celery", "-A", "tasks", "worker"]. No secret. Its name must end in the host name, as Celery\'s default, celery@%h, does.')
@minLength(1)
param workerCommand string[]

@description('The same as `retire` in the fleet\'s config')
param retire 'idle' | 'stopped' = 'stopped'

@description('With `stopped`: JOBWEIR_IDLE_SECONDS of run-worker')
@minValue(1)
param idleSeconds int = 300

@description('With `stopped`: JOBWEIR_BUSY_COMMAND of run-worker, if not its default')
param busyCommand string = ''

var flexible = orchestrationMode == 'Flexible'
var stopsItself = retire == 'stopped'

// One word of a unit file. Its % reaches the worker as it is.
func quoted(text string) string =>
  '"${replace(replace(replace(replace(text, '\\', '\\\\'), '"', '\\"'), '%', '%%'), '\n', '\\n')}"'

var powerOff = '/usr/bin/systemctl poweroff'
var command = concat(stopsItself ? ['/usr/local/bin/run-worker'] : [], workerCommand)
var stopSettings = concat(
  ['JOBWEIR_IDLE_SECONDS=${idleSeconds}', 'JOBWEIR_POWER_OFF=sudo -n ${powerOff}'],
  empty(busyCommand) ? [] : ['JOBWEIR_BUSY_COMMAND=${busyCommand}']
)
var settings = stopsItself ? stopSettings : []

var unit = [
  '[Unit]'
  'Description=Celery worker'
  'Wants=network-online.target'
  'After=network-online.target'
  'StartLimitIntervalSec=0'
  '[Service]'
  'User=worker'
  'WorkingDirectory=/opt/worker'
  'Environment=${join(map(settings, setting => quoted(setting)), ' ')}'
  'EnvironmentFile=-/etc/worker/env'
  'ExecStart=${join(map(command, word => quoted(replace(word, '$', '$$'))), ' ')}'
  // A worker that has retired must not start again while the VM goes down.
  'Restart=${stopsItself ? 'on-failure' : 'always'}'
  'RestartSec=5'
  // Only the main process gets SIGTERM, and running tasks take the time they need.
  'KillMode=mixed'
  'TimeoutStopSec=infinity'
  'OOMPolicy=continue'
  '[Install]'
  'WantedBy=multi-user.target'
]

var stopFiles = [
  { path: '/usr/local/bin/run-worker', permissions: '0755', content: loadTextContent('run-worker') }
  { path: '/etc/sudoers.d/worker', permissions: '0440', content: 'worker ALL=(root) NOPASSWD: ${powerOff}\n' }
]

var cloudConfig = {
  write_files: concat(
    [{ path: '/etc/systemd/system/worker.service', permissions: '0644', content: '${join(unit, '\n')}\n' }],
    stopsItself ? stopFiles : []
  )
  runcmd: concat(
    [
      'set -e'
      'id worker || useradd --system --create-home --home-dir /var/lib/worker --shell /usr/sbin/nologin worker'
      'mkdir -p /opt/worker'
      'install -d -m 0700 /etc/worker'
    ],
    setupCommands,
    ['systemctl daemon-reload', 'systemctl enable --now --no-block worker.service']
  )
}

// A Uniform set always deletes a VM's disk and NIC with it, and takes no option for that.
var deletedWithVm = flexible ? { deleteOption: 'Delete' } : {}

resource scaleSet 'Microsoft.Compute/virtualMachineScaleSets@2024-03-01' = {
  name: name
  location: location
  sku: { name: vmSize, capacity: capacity }
  identity: empty(workerIdentityId) ? null : { type: 'UserAssigned', userAssignedIdentities: { '${workerIdentityId}': {} } }
  properties: {
    orchestrationMode: orchestrationMode
    singlePlacementGroup: false
    platformFaultDomainCount: flexible ? 1 : null
    // Surplus VMs would take jobs, and then be discarded.
    overprovision: flexible ? null : false
    // A new model reaches new VMs only.
    upgradePolicy: { mode: 'Manual' }
    // A repair would replace a VM that has shut itself down, or a busy one that looks unwell.
    automaticRepairsPolicy: { enabled: false }
    virtualMachineProfile: {
      osProfile: {
        computerNamePrefix: name
        adminUsername: adminUsername
        // JSON is YAML too.
        customData: base64('#cloud-config\n${string(cloudConfig)}\n')
        linuxConfiguration: {
          disablePasswordAuthentication: true
          ssh: { publicKeys: [{ path: '/home/${adminUsername}/.ssh/authorized_keys', keyData: sshPublicKey }] }
        }
      }
      storageProfile: {
        imageReference: imageReference
        osDisk: { createOption: 'FromImage', managedDisk: { storageAccountType: 'StandardSSD_LRS' }, ...deletedWithVm }
      }
      networkProfile: {
        networkApiVersion: flexible ? '2020-11-01' : null
        networkInterfaceConfigurations: [
          {
            name: name
            properties: {
              primary: true
              ipConfigurations: [{ name: name, properties: { primary: true, subnet: { id: subnetId } } }]
              ...deletedWithVm
            }
          }
        ]
      }
    }
  }
}

// No role has been tried on Azure. If a call is refused, Azure's error names the missing action and its scope.
//
// `write` cannot be narrowed to the capacity. It also lets its holder change what new VMs run.
// Azure's comparison of the modes lists no other right for a Uniform set. Not confirmed: that a PATCH of the capacity
// alone needs none on the subnet, identity or gallery image. Users report LinkedAuthorizationFailed for other updates.
var setActions = concat(
  [
    'Microsoft.Compute/virtualMachineScaleSets/read'
    'Microsoft.Compute/virtualMachineScaleSets/write'
    'Microsoft.Compute/virtualMachineScaleSets/delete/action'
    // For a Flexible set, only this shows whether a VM is protected.
    'Microsoft.Compute/virtualMachineScaleSets/virtualMachines/read'
  ],
  flexible
    ? []
    : [
        // Not confirmed: whether $expand=instanceView needs this.
        'Microsoft.Compute/virtualMachineScaleSets/virtualMachines/instanceView/read'
      ]
)

// A Flexible set's VMs belong to the resource group, and Azure's comparison of the modes lists VM write and network
// rights for it. Not confirmed: which of those a PATCH takes, and whether deleting through the set also takes
// `delete` on the VMs, disks and NICs, which is not granted. A subnet, identity or gallery image in another
// resource group is not covered.
var flexibleActions = concat(
  [
    'Microsoft.Compute/virtualMachines/read'
    'Microsoft.Compute/virtualMachines/instanceView/read'
    'Microsoft.Compute/virtualMachines/write'
    'Microsoft.Network/networkInterfaces/write'
    'Microsoft.Network/networkInterfaces/join/action'
    'Microsoft.Network/virtualNetworks/subnets/join/action'
  ],
  empty(workerIdentityId) ? [] : ['Microsoft.ManagedIdentity/userAssignedIdentities/assign/action']
)

// An operation's URL is not under the set, and Azure documents that polling it takes rights on the resource group.
// Not confirmed: that this one action is enough there.
var groupActions = concat(['Microsoft.Compute/locations/operations/read'], flexible ? flexibleActions : [])

// A role's name is unique in the tenant.
var roleName = 'jobweir drive ${name} ${uniqueString(resourceGroup().id)}'

resource setRole 'Microsoft.Authorization/roleDefinitions@2022-04-01' = {
  name: guid(scaleSet.id, 'set')
  properties: {
    roleName: '${roleName} (scale set)'
    description: 'Read a scale set, set its capacity and delete its VMs'
    type: 'CustomRole'
    permissions: [{ actions: setActions }]
    assignableScopes: [resourceGroup().id]
  }
}

resource groupRole 'Microsoft.Authorization/roleDefinitions@2022-04-01' = {
  name: guid(scaleSet.id, 'group')
  properties: {
    roleName: '${roleName} (resource group)'
    description: 'What sizing a scale set takes outside the set itself'
    type: 'CustomRole'
    permissions: [{ actions: groupActions }]
    assignableScopes: [resourceGroup().id]
  }
}

resource onSet 'Microsoft.Authorization/roleAssignments@2022-04-01' = {
  name: guid(setRole.id, drivePrincipalId)
  scope: scaleSet
  properties: {
    roleDefinitionId: subscriptionResourceId('Microsoft.Authorization/roleDefinitions', setRole.name)
    principalId: drivePrincipalId
    principalType: 'ServicePrincipal'
  }
}

resource onGroup 'Microsoft.Authorization/roleAssignments@2022-04-01' = {
  name: guid(groupRole.id, drivePrincipalId)
  properties: {
    roleDefinitionId: subscriptionResourceId('Microsoft.Authorization/roleDefinitions', groupRole.name)
    principalId: drivePrincipalId
    principalType: 'ServicePrincipal'
  }
}

@description('`scaleSet` in the fleet\'s config')
output scaleSetId string = scaleSet.id
